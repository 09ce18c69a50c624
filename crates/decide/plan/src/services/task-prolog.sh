#!/bin/sh

# mpirun would bind each rank to a single core, counting from the node's first
# whichever job owns it. Its own --bind-to still wins over this.
[ -n "${OMPI_MCA_hwloc_base_binding_policy:-}" ] || echo "export OMPI_MCA_hwloc_base_binding_policy=none"

[ -n "$SLURM_CPUS_PER_TASK" ] || exit 0

# One thread for each core of -c, unless the user has chosen a number.
if [ "${OMP_NUM_THREADS:-}" = "${BEOWRIGHT_THREADS:-}" ]; then
    echo "export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK"
    echo "export BEOWRIGHT_THREADS=$SLURM_CPUS_PER_TASK"
fi
