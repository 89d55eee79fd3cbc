#!/usr/bin/env bash
# The scripts that judge a run must say so when it went wrong, or when there was no GPU to judge.
# shellcheck source=tests/install/rig.sh
source "$1/tests/install/rig.sh"

# expect_words STATUS WORDS COMMAND...
expect_words() {
    expect_status "$1" "${@:3}" >said 2>&1
    grep -q -- "$2" said || fail "no '$2' in: $(cat said)"
}

mkdir bin
printf '#!/bin/sh\nexit 9\n' >bin/nvidia-smi
chmod +x bin/nvidia-smi
expect_words 1 "there is no GPU here" env PATH="$PWD/bin:$PATH" "$checkout/scripts/test" gpu
expect_words 2 "bin holds no programs" "$checkout/scripts/gpu-check" --packed bin
expect_words 2 "$PWD/bin exists" "$checkout/scripts/gpu-check" --pack 9.0 bin

# A host whose card CUDA cannot find. Its packed tests pass by skipping, and every other program fails at once.
mkdir -p host pack/bin pack/tests
stub() {
    printf '#!/bin/sh\n%s\n' "$2" >"$1"
    chmod +x "$1"
}
stub host/nvidia-smi 'echo 9.0, Made-up, 580'
stub host/df 'echo 12G'
for program in host/{cmake,compute-sanitizer,python3} pack/bin/{dynafs,dynafs-bench}; do stub "$program" false; done
for program in pack/tests/crypto_gpu{,_kernels}; do stub "$program" 'echo No GPU: none found'; done
expect_words 1 "^test-kernels *FAILED. No GPU: none found" \
    env PATH="$PWD/host:$PATH" DYNAFS_TMPFS="$PWD" "$checkout/scripts/gpu-check" --packed pack
[[ $(cut -d ' ' -f 1 pack/gpu-check/steps.txt | sed -n '1p;$p' | xargs) == "test-engine table" ]] ||
    fail "a packed run must build nothing, and go on after failures"

# sample RATE CPU_SECONDS GPU_BYTES
sample() {
    echo "[{\"rate\": $1, \"cpu_seconds\": $2, \"gpu_bytes\": $3, \"cpu_bytes\": 1}]"
}

# expect_row WORDS RATE CPU_SECONDS GPU_BYTES: the table's verdict on `auto`, against a rate of 100 on 2 s of CPU.
expect_row() {
    echo "[{\"title\": \"write\", \"unit\": \"/s\", \"bulk\": true,
            \"auto\": $(sample "${@:2}"), \"cpu\": $(sample 100 2 0)}]" >mounts.json
    expect_words 0 "$1" python3 "$checkout/tools/compare/gpu_table.py" absent.json mounts.json
}

expect_row "In memory: not measured" 96 1 3
expect_row "0.96 *75%  met" 96 1 3
expect_row "0.94 *75%  missed" 94 1 3
expect_row "1.00 *2.00  met" 96 1 3
expect_row "3.00 *2.00  missed" 96 3 3
expect_row "1.00 *2.00  missed" 96 1 0

need_fuse
job=("$checkout/scripts/main-job" --programs "$build/tests/emulated" --files 20 --large 8M .)
DYNAFS_EMULATOR_FAULT=unusable expect_words 1 "no GPU took any" "${job[@]}" --need-gpu
DYNAFS_EMULATOR_FAULT=wrong-pad DYNAFS_EMULATOR_WHEN=$PWD/pass expect_words 1 "the GPU failed" "${job[@]}" --need-gpu

# This dynafs does some harm once it has mounted the volume for the last comparison.
ln -s "$build"/tests/emulated/dynafs-{mkfs,fsck,bench} bin
cat >bin/dynafs <<END
#!/bin/sh -e
"$build/tests/emulated/dynafs" "\$@"
case "\$*" in *"--engine cpu"*) eval "\$HARM" ;; esac
END
chmod +x bin/dynafs
job=("$checkout/scripts/main-job" --programs bin --files 20 --large 2M .)
HARM="printf 12345678 | dd of=mount/large bs=1 seek=2000000 conv=notrunc" expect_words 1 "differ: " "${job[@]}"
HARM="echo >>mount/tree/folder0/file9.c" expect_words 1 "file9.c differ" "${job[@]}"
HARM="chmod 600 mount/tree/folder0/file9.c" expect_words 1 "file9.c f 600" "${job[@]}"
[[ -z $(find . -name 'main-job.*') ]] || fail "a job that failed left its folder behind"
