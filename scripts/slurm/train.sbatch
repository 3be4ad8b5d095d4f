#!/usr/bin/env bash
# Trains under Slurm, over as many time slots as it takes. The arguments are those of `lockstep train`:
#   sbatch --nodes 2 --ntasks-per-node 4 --time 4:00:00 scripts/slurm/train.sbatch CONFIG --output runs/big
# Each task is a rank. LOCKSTEP names the program, if it is not on PATH. --fresh holds for the first slot alone.
# The warning must come early enough for one step and one save; `sbatch --signal B:USR1@SECONDS` changes it.
#SBATCH --job-name=lockstep
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# Prints the number of ranks. Slurm 23.02 may leave SLURM_NTASKS unset, and only list the tasks by node: 8(x2),4. If no
# task count was requested, that list counts CPUs instead, and each node gets one rank.
count_tasks() {
  local part parts total=0 by_node=${SLURM_TASKS_PER_NODE:-}
  [[ -z ${SLURM_NTASKS_PER_NODE:-} && $by_node == "${SLURM_JOB_CPUS_PER_NODE:-}" ]] && by_node=
  IFS=, read -r -a parts <<<"${by_node:-1(x$SLURM_JOB_NUM_NODES)}"
  for part in "${parts[@]}"; do
    [[ $part =~ ^([0-9]+)(\(x([0-9]+)\))?$ ]] && total=$((total + BASH_REMATCH[1] * ${BASH_REMATCH[3]:-1}))
  done
  echo "${SLURM_NTASKS:-$total}"
}

# Name an array task as ARRAY_TASK, because the last task's job id is the array's, and would requeue all of its tasks.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}

arguments=()
for argument in "$@"; do
  [[ $argument == --fresh && ${SLURM_RESTART_COUNT:-0} -gt 0 ]] || arguments+=("$argument")
done

# Run in the background, because a shell runs no trap while it waits for a command in the foreground.
"${LOCKSTEP:-lockstep}" train "${arguments[@]}" --ranks "$(count_tasks)" &
trainer=$!
trap 'kill -USR1 $trainer' USR1

# A signal interrupts `wait`, so loop until the trainer is gone. The last `wait` then returns its exit status.
while kill -0 $trainer 2>/dev/null; do wait $trainer; done
wait $trainer
status=$?

# Status 75 means that the trainer has saved a checkpoint and has more steps to do.
if [[ $status -eq 75 ]]; then scontrol requeue "${job:-$SLURM_JOB_ID}"; fi
exit $status
