# shellcheck shell=bash
# Completion for offramp in bash. The candidates come from --help.

_offramp_list_candidates() {
  local program=$1 command=$2 option=$3
  case $command,$option in
  ,*) "$program" --help | sed -n '/^Subcommands/,/^$/s/^  \([a-z][a-z0-9+]*\) .*/\1/p' ;;
  *,--device) echo cpu cuda opencl remote ;;
  *,--offload) echo auto always never ;;
  *,--only) "$program" bench --help | sed -n 's/^Rows: //p' ;;
  *) "$program" "$command" --help | sed -n 's/^  \(-.,\)\?\(--[a-z-]*\).*/\2/p' ;;
  esac
}

_offramp() {
  local word=$2 previous=$3 command='' candidates i
  ((COMP_CWORD > 1)) && command=${COMP_WORDS[1]}
  COMPREPLY=()
  [[ $command =~ ^(cc|c\+\+|fc|f2py)$ ]] && return
  for ((i = 2; i < COMP_CWORD; ++i)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    ((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  done
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  [[ -z $command || $word == -* || $previous =~ ^--(device|offload|only)$ ]] || return
  candidates=$(_offramp_list_candidates "$1" "$command" "$previous")
  mapfile -t COMPREPLY < <(compgen -W "$candidates" -- "$word")
}

complete -o default -F _offramp offramp
