# Sourced by the scripts that read SLUICE_JAVA_OPTS. One of them has only /bin/sh.

# exec_with_java_options COMMAND... -- ARGUMENT...: runs it with the options in place of the first --.
# White space separates options, except within "..." or '...'. Nothing is expanded or evaluated, a
# backslash is an ordinary character, and so is a lone apostrophe, which a path may have.
exec_with_java_options() {
  local argument is_placed='' rest="${SLUICE_JAVA_OPTS:-} " option='' piece
  for argument; do
    shift
    if [ "$argument" != -- ] || [ -n "$is_placed" ]; then
      set -- "$@" "$argument"
      continue
    fi
    is_placed=yes
    while [ -n "$rest" ]; do
      piece=${rest%%[[:space:]\"\']*}
      option=$option$piece
      rest=${rest#"$piece"}
      case $rest in
        \"*\"*) rest=${rest#?} && option=$option${rest%%\"*} && rest=${rest#*\"} ;;
        \'*\'*) rest=${rest#?} && option=$option${rest%%\'*} && rest=${rest#*\'} ;;
        \"*) echo 'sluice: SLUICE_JAVA_OPTS has a " that is not closed' >&2 && exit 2 ;;
        \'*) rest=${rest#?} && option=$option\' ;;
        *)
          [ -z "$option" ] || set -- "$@" "$option"
          rest=${rest#?} option=''
          ;;
      esac
    done
  done
  exec "$@"
}
