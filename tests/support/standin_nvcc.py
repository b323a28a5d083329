"""The stand-in nvcc. A source steers it with words such as STANDIN_FAILS, outside comments."""

import os
import re
import shlex
import subprocess
import sys
import time

VERSION = globals().get("VERSION", "0.0.0")
ROOT = os.path.dirname(os.path.dirname(os.path.abspath(sys.argv[0])))
ARCHS = ("75", "80", "86", "89", "90", "90a", "100", "100a", "100f", "103", "120")
# It then obeys -ccbin and files of options, and writes the same output behind ccache.
IS_THOROUGH = "STANDIN_IS_THOROUGH" in os.environ


def answer_probe(arguments):
    if "--version" in arguments:
        print(f"Cuda compilation tools, release {VERSION.rpartition('.')[0]}, V{VERSION}")
    elif "--help" in arguments:
        print(*(f"'sm_{arch}'" for arch in ARCHS), "'c++14' 'c++17' 'c++20' --frandom-seed")
    elif "-E" in arguments:
        print(f'#$ _HERE_={ROOT}/bin\n#$ INCLUDES="-I{ROOT}/include"\n#$ g++ -E x', file=sys.stderr)


def preprocessor_flags(arguments):
    flags = []
    for word, following in zip(arguments, [*arguments[1:], ""]):
        unlisted = re.sub(r"\\(.)", r"\1", word)
        if word.startswith("-Xcompiler="):
            flags += shlex.split(unlisted.partition("=")[2])
        elif word == "--pre-include":
            flags += ["-include", following]
        elif word.startswith("--pre-include="):
            flags += ["-include", unlisted.partition("=")[2]]
        elif word.startswith(("-D", "-U", "-I")):
            flags.append(unlisted)
    return [*flags, f"-I{ROOT}/include", "-include", "cuda_runtime.h"]


def with_options_files(arguments):
    words = []
    for before, word in zip(["", *arguments], arguments):
        words.append(word)
        if before == "--options-file" or "--options-file=" in word:
            with open(word.rpartition("=")[2]) as file:
                words += file.read().split()
    return words


def preprocess(arguments, source, archs, depfile):
    text, read = "", []
    hosts = [word.partition("=")[2] for word in arguments if IS_THOROUGH and word.startswith("-ccbin=")]
    for arch in ["", *archs]:
        macro = [f"-D__CUDA_ARCH__={arch.rstrip('af')}0"] if arch else []
        command = [
            hosts[0] if hosts else "g++",
            "-E",
            "-P",
            "-x",
            "c++",
            "-MD",
            "-MF",
            depfile,
            *macro,
            *preprocessor_flags(arguments),
        ]
        done = subprocess.run([*command, source], stdout=subprocess.PIPE, encoding="latin-1")
        if done.returncode:
            sys.exit(1)
        text += done.stdout
        with open(depfile) as file:
            read += re.findall(r"(?:\\ |[^\s\\])+", file.read().partition(": ")[2])
    with open(depfile, "w") as file:
        file.write("output : " + " \\\n    ".join(dict.fromkeys(read)) + "\n")
    return text


def log(event, output, arguments):
    if "STANDIN_LOG" in os.environ:
        with open(os.environ["STANDIN_LOG"], "a") as file:
            file.write(f"{event} {output} {' '.join(word for word in arguments if 'threads' in word)}\n")


def compile_file(arguments):
    output, source = arguments[arguments.index("-o") + 1 :][:2]
    log("start", output, arguments)
    archs = list(dict.fromkeys(re.findall(r"arch=compute_(\w+)", " ".join(arguments))))
    depfile = arguments[arguments.index("-MF") + 1] if "-MF" in arguments else os.environ["TMPDIR"] + "/d"
    text = preprocess(arguments, source, archs, depfile)
    for line in range(300 * ("STANDIN_WARNS" in text)):
        print(f"{source}({line}): warning", file=sys.stderr, flush=True)
        time.sleep(0.001)
    while "STANDIN_WAITS" in text and not os.path.exists("go"):
        open("waiting", "w").close()
        time.sleep(0.02)
    if seconds := re.search(r"STANDIN_SLEEPS ([\d.]+)", text):
        time.sleep(float(seconds[1]))
    flags = [
        word for word in arguments if not word.startswith(("--threads", "-ccbin", "-Xcompiler=-isystem/"))
    ]
    if IS_THOROUGH:
        flags = sorted(set(flags) - {"-objtemp"})
    entries = "".join(f".visible .entry {name}()\n" for name in re.findall(r"__global__ void (\w+)", text))
    if "STANDIN_WRITES_NOTHING" not in text:
        with open(output, "w", encoding="latin-1") as file:
            file.write(f".version 9.0\n.target sm_{archs[0]}\n{entries}/* {VERSION} {flags!a}\n{text}*/\n")
    log("end", output, arguments)
    if "STANDIN_DIES" in text:
        os.kill(os.getpid(), 9)
    if "STANDIN_FAILS" in text:
        sys.exit(f"{source}(1): error: as asked")


if __name__ == "__main__":
    before, after = (os.environ.get(f"NVCC_{where}_FLAGS", "").split() for where in ("PREPEND", "APPEND"))
    words = [*before, *sys.argv[1:], *after]
    words = with_options_files(words) if IS_THOROUGH else words
    if "--dryrun" in words and "-E" not in words:
        sys.exit(1)  # it has no phases
    if IS_THOROUGH and "-E" in words and "-o" in words:  # for ccache: one device pass, as nvcc gives
        flags = ["-D__CUDA_ARCH__=800", *preprocessor_flags(words), "-o", words[words.index("-o") + 1]]
        os.execvp("g++", ["g++", "-E", "-x", "c++", *flags, words[-1]])
    if "-M" in words:
        preprocess(words, words[-1], re.findall(r"arch=compute_(\w+)", " ".join(words)), words[-2])
    (compile_file if "-o" in words else answer_probe)(words)
