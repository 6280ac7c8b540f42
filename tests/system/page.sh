# Opens pages of `hgc inspect --html` in headless Chromium, where page.html examines them, and
# leaves screenshots in the build folder. Needs chromium on PATH, or CHROMIUM.
browser=("${CHROMIUM:-chromium}" --headless --disable-gpu --disable-quic --no-first-run
    --disable-background-networking --disable-component-update --disable-sync
    --allow-file-access-from-files --user-data-dir="$PWD/profile" --window-size='1280,1800')
((EUID != 0)) || browser+=(--no-sandbox) # it does not start as root otherwise

for name in two hostile ranges; do
    hgc compile "$SOURCE/tests/samples/$name.json" --arch gfx942,gfx1100 -o "$name.hgc"
    hgc inspect "$name.hgc" --html "$name.html"
done
cp "$SOURCE/tests/system/page.html" .
timeout 120 "${browser[@]}" --dump-dom "file://$PWD/page.html" 2> log > dom
sed -n '/<output>/,/<\/output>/p' dom | tee results
grep -q '^ok ' results
if grep -q '^FAILED ' results; then exit 1; fi
timeout 120 "${browser[@]}" --screenshot="$BUILD/page.png" "file://$PWD/two.html" 2> log
