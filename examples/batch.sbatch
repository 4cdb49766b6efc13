#!/bin/bash
# Spreads a batch over a job array. Each task finds its own shard from Slurm's variables.
#
#   job=$(sbatch --parsable examples/batch.sbatch archive tables)
#   sbatch --dependency=afterany:$job --wrap 'rooftrace merge tables'
#
# Both folders must be on a file system that all nodes share, under the same paths.
#SBATCH --job-name=rooftrace
#SBATCH --array=0-15
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=02:00:00

exec rooftrace batch "$1" -o "$2" --jobs "${SLURM_CPUS_PER_TASK:-1}" --memory 6GB
