#!/usr/bin/env bash
# Trains under Slurm, over as many time slots as it takes. The arguments are those of `lockstep train`:
#   sbatch --nodes 2 --ntasks-per-node 4 --time 4:00:00 scripts/slurm/train.sbatch CONFIG --output runs/big
# Each task is a rank. LOCKSTEP names the program, if it is not on PATH. With --fresh, every slot starts anew.
# The warning must come early enough for one step and one save; `sbatch --signal B:USR1@SECONDS` changes it.
#SBATCH --job-name=lockstep
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# In the background, because a shell runs no trap while it waits for a command in the foreground.
"${LOCKSTEP:-lockstep}" train "$@" --ranks "${SLURM_NTASKS:-$SLURM_JOB_NUM_NODES}" &
trainer=$!
trap 'kill -USR1 $trainer' USR1

# A signal ends `wait` too. Once the trainer is gone, `wait` tells its status again.
while kill -0 $trainer 2>/dev/null; do wait $trainer; done
wait $trainer
status=$?

# 75: it has saved, and has more to do.
if [[ $status -eq 75 ]]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status
