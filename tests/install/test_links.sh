# shellcheck shell=bash source=tests/install/rig.sh
# Each link between the pages of the manual leads to a file that exists, and to a heading that it has.
source "$(dirname "$0")/rig.sh"

python3 "$checkout/tests/install/guides/markdown.py" links "$checkout"/*.md "$checkout"/docs/*.md
