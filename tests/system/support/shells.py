"""What a shell offers when Tab is pressed: the real shell, on a terminal."""

import os
import pty
import select
import subprocess

import host
from programs import DEADLINE

# Tab prints an OFFER line for each candidate. Ctrl-T then clears the line, and prints FINISHED.
BASH = r"""
source /usr/share/bash-completion/bash_completion
for program in knn knnd; do
    source "$COMPLETIONS/$program"
    eval "report_$program() {
        _$program \"\$@\"; printf '\nOFFER %s\n' \"\${COMPREPLY[@]}\"; COMPREPLY=()
    }"
    complete -F "report_$program" "$program"
done
bind -x '"\C-t": READLINE_LINE=; echo; echo FINISHED'
"""
ZSH = r"""
fpath=($COMPLETIONS $fpath)
autoload -U compinit && compinit -u -D
bindkey -e
compadd() {
    local -a found
    if (( ${@[(I)-[ADO]]} )); then builtin compadd "$@"; return; fi
    builtin compadd -O found "$@"
    printf '\nOFFER %s\n' $found
    builtin compadd "$@"
}
finish() { BUFFER=; printf '\nFINISHED\n' }
zle -N finish && bindkey '^T' finish
unsetopt auto_list
"""


class Shell:
    """An interactive bash or zsh, with the completions in `completions`."""

    def __init__(self, name, completions, home, env):
        host.require(name)
        if name == "bash":
            host.require_file("/usr/share/bash-completion/bash_completion")
        (home / ".bashrc").write_text(BASH + "echo FINISHED")
        (home / ".zshrc").write_text(ZSH + "echo FINISHED")
        self._terminal, theirs = pty.openpty()
        own = {"HOME": home, "ZDOTDIR": home, "COMPLETIONS": completions, "TERM": "dumb"}
        self._process = subprocess.Popen(
            [name, "-i"] if name == "bash" else [name, "--no-globalrcs", "-i"],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env={**os.environ, **env, **own},
            start_new_session=True,
        )
        os.close(theirs)
        self._read_to(b"FINISHED")

    def _read_to(self, mark):
        shown = b""
        while mark not in shown:
            assert select.select([self._terminal], [], [], DEADLINE)[0], shown
            shown += os.read(self._terminal, 1 << 16)
        return shown.decode()

    def offers(self, line):
        os.write(self._terminal, f"{line}\t\x14".encode())
        shown = self._read_to(b"FINISHED").splitlines()
        return {text.removeprefix("OFFER ") for text in shown if text.startswith("OFFER ")} - {""}

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._process.kill()
        self._process.wait()
        os.close(self._terminal)
