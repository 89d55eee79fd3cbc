fpath=($FOLDER $fpath)
autoload compinit && compinit -u
compadd() {
    local -a matches
    # With one of these options, the caller only asks what would match.
    if [[ ${@[1,(i)(-|--)]} != *-[OAD]\ * ]]; then
        builtin compadd -O matches "$@"
        (( $#matches )) && print -l -- $matches >>$OFFERS
    fi
    builtin compadd "$@"
}
complete-and-exit() { zle complete-word; exit }
zle -N complete-and-exit
bindkey '^I' complete-and-exit
PS1='ready> '
