# The functions with which WorkingCopy takes and restores snapshots. They run in a sandbox, from the checkout's root.
#
# S is the scratch folder, and START is the commit that the worker began on. They must work with bash 3.2 and BSD tools.
# On macOS git may write to stderr when all is well, so only exit codes and "$S/problems" count.

set -o pipefail
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_DIR="$S/snapshot.git" GIT_WORK_TREE="$PWD" LC_ALL=C
exec 2> "$S/stderr"
START_INDEX="$S/start-index"

# Copies the git folder, and records what later snapshots are compared with.
prepare() {
  cp -R .git "$GIT_DIR" && cp .git/index "$START_INDEX" && mkdir -p "$S/start" || return
  git config core.attributesFile "$GIT_DIR/info/global-attributes" || return
  if [ -s "$S/lent" ]; then
    while IFS= read -r -d '' path; do
      if [ -f "$path" ] && [ -s "$path" ]; then printf '%s\0' "$path"; fi
    done < "$S/lent" | xargs -0 git hash-object --no-filters -- > "$S/lent-objects" || return
  fi
  if git ls-files --stage | grep '^160000' > /dev/null; then record_submodules; fi
}

# Adds patterns to what the worker's own git folder and ours ignore.
ignore() {
  mkdir -p "$GIT_DIR/info" && printf '\n%s' "$@" >> "$GIT_DIR/info/exclude" || return
  printf '\n%s' "$@" >> .git/info/exclude
  return 0
}

# Puts the files of TREE, from "$S/pack", into the checkout.
restore() {
  git unpack-objects -q < "$S/pack" || return
  git diff-tree -r -z --no-renames "$START" "$TREE" > "$S/diff" || return
  while read_entry; do
    if [ "$old_mode" = :160000 ] && [ "$mode" != 160000 ]; then rm -rf "./$path"; fi
  done < "$S/diff"
  git read-tree --reset -u "$TREE"
}

# Prints the tree, the problems and the worker's last commit message, with NUL between them.
# A tree other than LAST gets a pack in "$S/pack".
snapshot() {
  : > "$S/problems"
  rm -f "$GIT_DIR/index.lock"
  git ls-files -z --others --modified --exclude-standard > "$S/changed" || return
  GIT_DIR=.git git diff-index --cached -z --name-only --diff-filter=A "$START" > "$S/staged"
  if [ -s "$S/changed" ] || [ -s "$S/staged" ] || [ -e "$S/redo" ]; then
    add_files && apply_rules || return
  fi
  if [ -s "$S/submodules" ]; then report_submodule_edits || return; fi
  tree=$(git write-tree) || return
  if [ "$tree" != "$LAST" ]; then
    commit=$(git commit-tree -p "$START" -m Snapshot "$tree") && write_pack "$commit" || return
  fi
  printf '%s\0' "$tree" "$(head -c 2000 "$S/problems")"
  GIT_DIR=.git git log -1 --format=%B "$START..HEAD" | head -c 16000
  return 0
}

# Prints the tree that is LAST with these paths as they are now, and packs it as `snapshot` does.
# It applies the same rules in an index that holds only these paths, so its time does not depend on the checkout's size.
# It prints nothing and fails if only `snapshot` can tell, or has something to report. Call it in a subshell.
quick_snapshot() {
  local attributes=(.gitattributes) tree
  export GIT_INDEX_FILE="$S/quick-index"
  : > "$S/problems"
  for path; do check_folders_of "$path" || return; done
  rm -f "$GIT_INDEX_FILE" "$GIT_INDEX_FILE.lock"
  git --literal-pathspecs ls-tree -r -z "$START" -- "$@" "${attributes[@]}" |
    git update-index -z --index-info || return
  if has_rules; then
    [ -z "$(git ls-files --deleted '*.gitattributes')" ] || return # See `add_files`.
    tree=$(git write-tree) && cp "$GIT_INDEX_FILE" "$S/quick-start-index" || return
  fi
  git --literal-pathspecs ls-files -z --others --modified --exclude-standard -- "$@" "${attributes[@]}" \
    > "$S/changed" || return
  staged_among "$@" >> "$S/changed"
  if [ -s "$S/changed" ]; then
    xargs -0 du -k -- < "$S/changed" >> "$S/sizes" # It counts from the last full snapshot, as the next one will.
    awk -v room="$((MAX_MB * 1024))" '{ sum += $1 } END { exit sum >= room }' "$S/sizes" || return
    git update-index --add --remove --replace -z --stdin < "$S/changed" || return
    if [ -n "$tree" ]; then START=$tree START_INDEX="$S/quick-start-index" apply_rules || return; fi
  fi
  [ ! -s "$S/problems" ] && tree=$(replace_in_last "$@") || return
  tree=${tree:12:${#LAST}}
  if [ "$tree" != "$LAST" ]; then write_pack refs/quick || return; fi
  printf '%s\0' "$tree"
}

# Fails if a path lies in a link, a submodule or another repository. Adds its folders' .gitattributes to `attributes`.
check_folders_of() {
  local folder=$1 submodule
  if [ -s "$S/submodules" ]; then
    while IFS= read -r -d '' submodule; do
      [[ $1/ != "$submodule"/* && $submodule != "$1"/* ]] || return
    done < "$S/submodules"
  fi
  while [[ $folder == */* ]]; do
    folder=${folder%/*}
    [ ! -L "$folder" ] && [ ! -e "$folder/.git" ] || return
    attributes+=("$folder/.gitattributes")
  done
}

# Tells whether `apply_rules` could change the index of a quick snapshot.
has_rules() {
  for path in "${attributes[@]}"; do [ ! -e "$path" ] || return 0; done
  [ -s "$S/lent" ] || START_INDEX=$GIT_INDEX_FILE has_attributes
}

# Prints those of these paths that the worker had added to its own index by the last full snapshot.
staged_among() {
  local IFS=$'\n'
  local lines=$'\n'"$*"$'\n'
  while IFS= read -r -d '' path; do
    if [[ $lines == *$'\n'"$path"$'\n'* ]]; then printf '%s\0' "$path"; fi
  done < "$S/staged"
}

# Commits LAST as refs/quick, with the index's entries in the place of these paths. Prints the entry of its tree.
replace_in_last() {
  {
    printf '%s\n' 'commit refs/quick' 'committer Snapshot <> 0 +0000' 'data 0' "from $START" "M 040000 $LAST \"\""
    printf 'D %s\n' "$@"
    git ls-files --stage | sed $'s/ 0\t/ /; s/^/M /' && printf '%s\n' 'ls ""' '' done
  } | git -c core.fsync=none fast-import --quiet --force --done
}

write_pack() { printf '%s\n' "$1" "^$START" | git pack-objects -q --revs --stdout > "$S/pack"; }

apply_rules() { leave_out "$S/lent" && keep_untouched_files && leave_out_what_cannot_land; }

# Makes the index hold every file that is not ignored, and those that the worker added by force.
add_files() {
  : > "$S/sizes"
  if [ -s "$S/changed" ] || [ -s "$S/staged" ]; then
    cat "$S/changed" "$S/staged" | sort -zu | xargs -0 du -k -- | sort -rn > "$S/sizes"
  fi
  # The largest files stay out until the rest fits, so that one of them costs no other work.
  awk -v room="$((MAX_MB * 1024))" 'NR == FNR { sum += $1; next } sum >= room { sum -= $1; print }' \
    "$S/sizes" "$S/sizes" > "$S/large"
  if [ -s "$S/large" ]; then
    report "The change is over $MAX_MB MB, which is the limit for Git LFS files too. The largest files, in KB:"
    report "$(head -5 "$S/large")"
    if [ "$(wc -l < "$S/large")" -gt 100 ]; then cat "$S/problems" > "$S/stderr"; return 1; fi
  fi
  git read-tree --reset "$START" || return
  # git goes on applying a deleted .gitattributes for as long as the index has it.
  git ls-files -z '*.gitattributes' | while IFS= read -r -d '' path; do
    if [ ! -e "./$path" ]; then printf '%s\0' "$path"; fi
  done | git update-index -z --force-remove --stdin || return
  if ! { echo .; cut -f 2- "$S/large" | sed 's/^/:(exclude,literal)/'; } |
    git add --all --ignore-errors --no-warn-embedded-repo --pathspec-from-file=- 2> "$S/said"; then
    report "git add failed. $(cat "$S/said")"
  fi
  rm -f "$S/redo"
  if [ -s "$S/staged" ] && [ ! -s "$S/large" ]; then
    touch "$S/redo" # The worker may unstage a file without touching it.
    git update-index --add --remove -z --stdin < "$S/staged"
  fi
  return 0
}

# Keeps the committed content of each file that is still as it was checked out.
# git would convert one that was committed against its attributes, or whose attributes the worker has changed.
keep_untouched_files() {
  has_attributes || return 0
  git diff-index --cached -z --no-renames --diff-filter=M "$START" > "$S/diff" || return
  rm -rf "$S/start" && mkdir "$S/start" || return
  while read_entry; do printf '%s\0' "$path"; done < "$S/diff" | at_start git checkout-index -z --stdin || return
  while read_entry; do
    if [ "${mode#100}" != "$mode" ] && cmp -s "./$path" "$S/start/$path"; then
      printf '%s %s\t%s\0' "$mode" "$old_object" "$path"
    fi
  done < "$S/diff" | git update-index -z --index-info
}

has_attributes() {
  [ -s "$GIT_DIR/info/attributes" ] || [ -s "$GIT_DIR/info/global-attributes" ] ||
    [ -n "$(git ls-files '*.gitattributes'; at_start git ls-files '*.gitattributes'; git config core.autocrlf)" ]
}

leave_out_what_cannot_land() {
  git diff-index --cached -z --no-renames --diff-filter=AMT "$START" > "$S/diff" || return
  local lent_objects filters old_filter filter
  lent_objects=$(cat "$S/lent-objects")
  filters=" $(git config fleet.filters) "
  while read_entry; do printf '%s\0' "$path"; done < "$S/diff" > "$S/paths"
  at_start git check-attr --cached -z --stdin filter < "$S/paths" > "$S/old-filters" || return
  git check-attr --cached -z --stdin filter < "$S/paths" > "$S/new-filters" || return
  while read_entry && read_filter old_filter <&3 && read_filter filter <&4; do
    if [ "$old_mode" = :160000 ] && [ "$mode" = 160000 ]; then
      refuse "$path is a submodule, and the commit that it points to cannot be changed here."
    elif [ "${mode#100}" = "$mode" ] || [ "$object" = "$old_object" ]; then
      continue
    elif [[ $lent_objects == *"$object"* ]] && is_new "$object"; then
      refuse "$path is a copy of a file that the user has lent, which must not be committed. Remove it."
    elif [[ $filters == *" $old_filter "* ]]; then
      refuse_filtered "$old_filter"
    elif [[ $filters == *" $filter "* ]]; then
      refuse_filtered "$filter"
    elif [ "$filter" = lfs ] && starts_as_pointer && is_new "$object"; then
      refuse "$path holds a Git LFS pointer without its content. Write the content itself, or restore the file."
    fi
  done < "$S/diff" 3< "$S/old-filters" 4< "$S/new-filters" > "$S/refused"
  leave_out "$S/refused"
}

refuse_filtered() {
  refuse "$path must pass through the git filter '$1', which fleet-rlm does not run. Undo your change to it, and say \
in your handoff what the user should change by hand."
}

# Submodules are plain folders here, which git passes over. A git folder of their own notices edits in them.
record_submodules() {
  git ls-files -z --stage > "$S/entries" || return
  while IFS= read -r -d '' entry; do
    case $entry in 160000*) printf '%s\0' "${entry#*$'\t'}" ;; esac
  done < "$S/entries" > "$S/submodules"
  (unset GIT_DIR GIT_WORK_TREE && git init -q --bare --template= "$S/submodules.git") || return
  mkdir "$S/submodules.git/info" && cp "$GIT_DIR/info/exclude" "$S/submodules.git/info/" || return
  echo '* -text !eol -filter -ident !working-tree-encoding' > "$S/submodules.git/info/attributes"
  in_submodules ls-files -z --others --exclude-from="$GIT_DIR/info/exclude" -- < "$S/submodules" |
    GIT_DIR="$S/submodules.git" git -c core.looseCompression=0 update-index --add -z --stdin || return
  {
    printf 'S=%q; cd %q || exit\n' "$S" "$PWD"
    declare -f in_submodules
    echo "xargs -0 git --literal-pathspecs reset -q $START -- < \"\$S/submodules\""
    echo 'export GIT_WORK_TREE="$PWD"'
    echo 'in_submodules clean -qffd -- < "$S/submodules" && GIT_DIR="$S/submodules.git" git checkout-index -af'
    echo 'xargs -0 mkdir -p -- < "$S/submodules"'
  } > "$S/undo-submodule-edits.sh"
}

report_submodule_edits() {
  while IFS= read -r -d '' path; do
    if [ -d "$path" ]; then printf '%s\0' "$path"; fi # Removing a whole submodule is a change that can land.
  done < "$S/submodules" > "$S/present"
  [ -s "$S/present" ] || return 0
  in_submodules ls-files --others --modified --exclude-standard -- < "$S/present" > "$S/edits" || return
  GIT_DIR=.git git diff-index --cached --diff-filter=M "$START" | grep '^:160000' | cut -f 2- >> "$S/edits"
  if [ -s "$S/edits" ]; then
    report "A submodule is another repository, so edits in it cannot land. Undo them with \
\`bash $S/undo-submodule-edits.sh\`, and say in your handoff what the submodule needs. Edited:"
    report "$(head -10 "$S/edits")"
  fi
}

# Runs a git command on the submodules whose paths are on stdin.
in_submodules() { GIT_DIR="$S/submodules.git" xargs -0 git --literal-pathspecs "$@"; }

# Runs a command with the index of START, in a folder that has none of the worker's .gitattributes.
at_start() (cd "$S/start" && GIT_INDEX_FILE="$START_INDEX" GIT_WORK_TREE="$S/start" "$@")

# Gives the paths that a file lists the entries that they have in START, if any.
leave_out() {
  [ ! -s "$1" ] || git --literal-pathspecs reset -q "$START" --pathspec-from-file="$1" --pathspec-file-nul
}

# Reads one entry of a raw diff that was made with -z.
read_entry() { IFS=' ' read -r -d '' old_mode mode old_object object _ && IFS= read -r -d '' path; }

# Reads one answer of `git check-attr -z` into the named variable.
read_filter() { read -r -d '' _ && read -r -d '' _ && read -r -d '' "$1"; }

starts_as_pointer() { head -c 40 "./$path" | grep -a '^version https://git-lfs' > /dev/null; }
is_new() { ! git ls-tree -r "$START" | grep "$1" > /dev/null; }
report() { printf '%s\n' "$1" >> "$S/problems"; }
refuse() { report "$1" && printf '%s\0' "$path"; }
