/**
 * Each script hands the words up to the cursor to `pve-mcp __complete`, and takes a candidate from each line of the
 * answer. None of them expands or evaluates a candidate.
 */
export const SCRIPTS = new Map([
  [
    'bash',
    `_pve_mcp() {
  local line=\${COMP_LINE:0:COMP_POINT} words candidate
  IFS=$' \\t' read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=('')
  # Bash replaces only what follows the word's last = or :
  local current=\${words[\${#words[@]}-1]}
  local kept=\${current%"$2"}
  COMPREPLY=()
  while IFS= read -r candidate; do
    COMPREPLY+=("\${candidate#"$kept"}")
  done < <("\${1/#\\~/$HOME}" __complete "\${words[@]:1}" 2>/dev/null </dev/null)
}
complete -F _pve_mcp pve-mcp
`,
  ],
  [
    'zsh',
    `#compdef pve-mcp
_pve-mcp() {
  local -a candidates
  candidates=(\${(f)"$("\${\${(Q)words[1]}/#\\~/$HOME}" __complete "\${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null </dev/null)"})
  compadd -a candidates
}
if [[ $funcstack[1] == _pve-mcp ]]; then
  _pve-mcp "$@"
else
  (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
  compdef _pve-mcp pve-mcp
fi
`,
  ],
  [
    'fish',
    `function __pve_mcp_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~' -- $HOME $words[1])
    set -e words[1]
    command -q $program; and $program __complete $words "$current" 2>/dev/null </dev/null
end
complete -c pve-mcp -f -a '(__pve_mcp_complete)'
`,
  ],
]);
