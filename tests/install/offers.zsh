# Usage: zsh -f offers.zsh FOLDER LINE
# Types LINE and a tab into a zsh that has the completions in FOLDER, and prints what it offers.
zmodload zsh/zpty
export FOLDER=$1 OFFERS=$PWD/offers ZDOTDIR=$PWD
: >$OFFERS
cat >.zshrc <<'END'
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
END
zpty shell zsh -d -i
zpty -r shell screen '*ready> *'
zpty -w -n shell "$2"$'\t'
zpty -r shell >/dev/null
cat $OFFERS
