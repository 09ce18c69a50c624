#!/bin/bash
#SBATCH --partition={{ partition }}
#SBATCH --ntasks=1
{%- if has_gpus %}
#SBATCH --gres=gpu:1
{%- endif %}
{%- if is_too_wide %}
#SBATCH --cpus-per-task=1
{%- endif %}
#SBATCH --time={{ time }}

# Put your program after srun. For MPI, raise --ntasks; for threads, add --cpus-per-task.
srun bash -c 'echo "task $SLURM_PROCID on $(hostname){% if has_gpus %} with GPU $CUDA_VISIBLE_DEVICES{% endif %}"'
