# Stands in for git-lfs in a sandbox's checkout: `smudge`, or `clean PATH`. It stores nothing and uses no network.

copy=$(mktemp "${TMPDIR:-/tmp}/lfs.XXXXXX") || exit
trap 'rm -f "$copy"' EXIT
cat > "$copy" || exit

# Prints where the object of the pointer on stdin would be.
object_of() {
  name=$(head -c 200 | LC_ALL=C sed -n '2s|^oid sha256:\(\([0-9a-f][0-9a-f]\)\([0-9a-f][0-9a-f]\)[0-9a-f]*\)$|\2/\3/\1|p')
  echo "$(git rev-parse --git-common-dir)/lfs/objects/$name"
}

if [ "$1" = smudge ]; then
  object=$(object_of < "$copy")
  if [ -f "$object" ] && [ "$(wc -c < "$copy")" -lt 200 ]; then cat "$object"; else cat "$copy"; fi
else
  # A changed file stays whole, so that a snapshot carries its content. The host makes its pointer.
  object=$(git cat-file blob "HEAD:$2" 2> /dev/null | object_of)
  if [ -f "$object" ] && cmp -s "$object" "$copy"; then git cat-file blob "HEAD:$2"; else cat "$copy"; fi
fi
