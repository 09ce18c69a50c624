#!/bin/sh
# In a folder that all nodes share:
#   mpicc -o hello hello.c
#   sbatch -N 3 -n 16 hello.sbatch
#SBATCH --job-name=hello
#SBATCH --output=hello-%j.out
#SBATCH --time=5

srun ./hello
