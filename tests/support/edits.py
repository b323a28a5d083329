"""Seeded random edits to a CUDA source, of the kinds that have misled caches of compiler phases."""

import re

# What the edits below use.
PRELUDE = """
__device__ float edit_sink[4];
static __device__ __noinline__ float edit_callee(float x) { return x * x + 1; }
template <int N> __device__ float edit_power(float x) {
    if constexpr (N) return x * edit_power<N - 1>(x); else return 1;
}
#ifdef __CUDA_ARCH__
__device__ inline float edit_device_only() { return 2; }
#endif
struct EditAt { const char* file; int line; };
template <class S> __host__ __device__ int edit_line(S, EditAt at = {__builtin_FILE(), __builtin_LINE()}) {
    return at.line;
}
struct EditPair {
    float a, b;
    __device__ float get() const { return a * 3 + b; }
};
template <class F> __global__ void edit_apply(F f, float x) { edit_sink[0] = f(x); }
struct EditOrder { EditOrder(int); };
extern volatile int edit_count;
"""
IN_A_KERNEL = {
    "body": "edit_sink[0] = edit_sink[1] * {n}.5f;",
    "template": "edit_sink[1] = edit_power<{n} % 4>(edit_sink[0]);",
    "constexpr": "constexpr int edit{n} = {n}; edit_sink[2] = edit{n};",
    "lambda": "edit_sink[3] = [=](float v) {{ return v + {n}; }}(edit_sink[0]);",
    "printf": 'if (edit_sink[0] > {n}) printf("%d %d", {n}, __LINE__);',
    "shared callee": "edit_sink[0] = edit_callee({n}) + pow((double)edit_sink[1], {n}.5);",
    "line builtin": "edit_sink[1] += edit_line({n});",
    "member": "edit_sink[2] += EditPair{{edit_sink[0], {n}}}.get();",
    "member pointer": "{{ auto f = &EditPair::get; edit_sink[2] += (EditPair{{edit_sink[1], {n}}}.*f)(); }}",
    "inline PTX": 'asm volatile("{{ .reg .u32 r%=; mov.u32 r%=, {n}; }}" :: "f"(edit_sink[0]));',
    "warning": "int edit_unused{n};",
    "error": "edit_undeclared{n} = 1;",
    "host error": "edit_sink[0] = edit_device_only();",
}
IN_HOST_CODE = {
    "host code": "if (edit_count == {n}) return;",
    "host loop": "for (int i = 0; i < {n}; ++i) {{ if (edit_count == i) break; edit_count = i; }}",
    "host line builtin": "edit_count = edit_line({n}.5);",
    "device lambda": "edit_apply<<<1, 1>>>([=] __device__(float v) {{ return v * {n}; }}, {n});",
}
AT_THE_END = {
    "priority": "static EditOrder edit_order{n} __attribute__((init_priority(1000 - {n}))) ({n});",
    "constructor": "__attribute__((constructor(200 + {n}))) void edit_start{n}() {{ edit_count = {n}; }}",
    "one pass": "#ifndef __CUDA_ARCH__\nvoid edit_on_the_host{n}() {{}}\n#endif",
    "anonymous": "namespace {{ __global__ void edit_hidden{n}() {{}} }}\nauto edit_p{n} = edit_hidden{n};",
    "raw string": 'const char* edit_raw{n} = R"(a\n\n)";',
}
# A pattern, and what takes the place of one of its matches.
REWRITES = {
    "number": (r"^( +\w+\[[^;=]*\] +[+*]?= [^;\n]*);$", r"\1 * {n};"),
    "number in a member": (r"return a \* \d+ \+ b", "return a * {n} + b"),
    "number after a lambda": (r"(return v \* \d+; \}), [\d.f]+\);", r"\1, {n}.5f);"),
    "signature": (r"__global__ void (?!__launch)", r"\g<0>__launch_bounds__(32 * {n}) "),
    "moved lines": (r"^$", "// A comment.\n// Its second line.\n"),
    "many moved lines": (r"^$", "\n" * 11),
    "wrapped line": (r"^( +[^#/\"\n]*?[,;{)]) (?=\S[^\\\n]*$)", "\\1\n        "),
    "joined lines": (r"^( +[^#/\n]*[,;{])\n +(?=\w)", r"\1 "),
}
KINDS = [*IN_A_KERNEL, *IN_HOST_CODE, *AT_THE_END, *REWRITES, *REWRITES]


def with_prelude(text):
    """After the first #include."""
    return re.sub(r"(?s)\A.*?#include [^\n]*\n", lambda start: start[0] + PRELUDE, text)


def edited(text, kind, number, chance):
    """The same text if it has no place for that kind."""
    if kind in AT_THE_END:
        return f"{text}{AT_THE_END[kind].format(n=number)}\n"
    if kind in IN_A_KERNEL:
        pattern, new = r"__global__[^;{]*\{\n", rf"\g<0>    {IN_A_KERNEL[kind].format(n=number)}\n"
    elif kind in IN_HOST_CODE:
        pattern, new = r"^void \w+\([^;{]*\{\n", rf"\g<0>    {IN_HOST_CODE[kind].format(n=number)}\n"
    else:
        pattern, new = REWRITES[kind][0], REWRITES[kind][1].replace("{n}", str(number))
    found = chance.choice(list(re.finditer(pattern, text, re.MULTILINE)) or [None])
    return text[: found.start()] + found.expand(new) + text[found.end() :] if found else text


def check_edits(cc, text, kinds, chance, *flags, **shape):
    """Makes an edit of each kind in turn, and holds each against plain nvcc. Returns the compiles."""
    cc.write(cc.source, text)
    first = cc.check(*flags, **shape)
    assert first.result.status == 0, first.result.messages
    compiles = []
    for number, kind in enumerate(kinds, start=2):
        while (new := edited(text, kind, number, chance)) == text:
            kind = chance.choice(KINDS)
        cc.write(cc.source, new)
        compiles.append(cc.check(*flags, threads=chance.randint(1, 2), **shape))
        failed = compiles[-1].result.status != 0
        assert not failed or "error" in kind, compiles[-1].result.messages
        text = text if failed else new  # the next edit mends an error
    return compiles
