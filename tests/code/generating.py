"""Kernels with random index expressions, conditions and loops. They have no undefined behaviour."""

import random

_OWN = ["GID", "threadIdx.x", "threadIdx.y", "blockIdx.x", "blockIdx.y", "blockDim.x", "gridDim.y", "a", "b", "c"]
_PARAMETERS = "int* in, int* out, unsigned a, unsigned b, unsigned c, unsigned long wide"
_FORMS = [
    *(f"({{}} {sign} {{}})" for sign in "++-**&|^"),
    *(f"({{}} {sign} ({{}} | 1))" for sign in "/%"),
    *(f"({{}} {sign} ({{}} & 7))" for sign in ("<<", ">>")),
    *(f"({{}} {sign} {divisor})" for sign in "/%" for divisor in (3, 16, 100)),
    *(f"unsigned(({kind})({{}}))" for kind in ("short", "unsigned short", "signed char", "unsigned char")),
    "unsigned(int({}) / int({} % 50 + 1))",
    "unsigned(int({}) >> 3)",
    "unsigned(1ul * {} * {} >> 9)",
    "unsigned((1ul * {} * wide + {}) % (wide | 1))",
    "unsigned((long(int({})) - long(wide)) / long({} % 90 + 1))",
    "({} < {} ? {} : {})",
    "(int({}) >= int({}) ? {} : {})",
    "unsigned(__builtin_popcount({}))",
    "unsigned(__builtin_clz({} | 1))",
]


class _Kernel:
    def __init__(self, seed, uses_data):
        self.random, self.uses_data, self.names = random.Random(seed), uses_data, list(_OWN)

    def number(self, depth=2):
        if depth == 0 or self.random.random() < 0.15:
            return self.random.choice([*self.names, f"{self.random.choice([1, 2, 5, 64, 1000, 70001])}u"])
        form = self.random.choice(_FORMS)
        return form.format(*(self.number(depth - 1) for _ in range(form.count("{}"))))

    def value(self):
        if self.uses_data and self.random.random() < 0.5:
            return f"unsigned(in[{self.random.choice(['a % 9', 'blockIdx.x', 'GID', self.number(1) + ' % 999'])}])"
        return self.number(1)

    def condition(self):
        return f"{self.value()} % {self.random.choice([2, 3, 5])} {self.random.choice(['== 0', '!= 1'])}"

    def statement(self, depth):
        kind = self.random.choice(["store"] * 2 + ["assign", "leave"] + ["if", "else", "loop"] * 2 * bool(depth))
        if kind == "store":
            return f"out[{self.number(3)} % 16000] = in[{self.number()} % 16000];"
        if kind == "assign":
            return f"{self.random.choice('abc')} += {self.value()};"
        if kind == "leave":
            leave = self.random.choice(["break", "continue"]) if "i1" in self.names else "return"
            return f"if ({self.condition()}) {leave};"
        if kind != "loop":
            otherwise = f" else {self.block(depth - 1)}" if kind == "else" else ""
            return f"if ({self.condition()}) {self.block(depth - 1)}{otherwise}"
        counter, rounds = f"i{len(self.names) - len(_OWN) + 1}", self.value()
        self.names.append(counter)
        body = self.block(depth - 1)
        self.names.pop()
        return f"for (unsigned {counter} = 0, n = {rounds} % 5; {counter} < n; {counter}++) {body}"

    def block(self, depth):
        return "{ " + " ".join(self.statement(depth) for _ in range(self.random.randint(1, 3))) + " }"


def generated(seeds):
    """The text of `generated.h`. The kernels of odd seeds also branch on data."""
    kernels, runs = [], []
    for seed in seeds:
        kernel = _Kernel(seed, uses_data=seed % 2)
        name = f"{'data_' * (seed % 2)}random_{seed}"
        body = f"{kernel.block(2)} out[{kernel.number(3)} % 16000] = 1;"
        kernels.append(f"KERNEL {name}({_PARAMETERS}) {{ {body} }}")
        for _ in range(2):
            numbers = ", ".join(f"{kernel.random.getrandbits(kernel.random.choice([3, 10, 32]))}u" for _ in range(3))
            runs.append(
                f"RUN({name}, dim3(3, 2), dim3(40, 3), I(0), I(1), {numbers}, {kernel.random.getrandbits(40)}ul);"
            )
    return "\n".join([*kernels, "#ifdef RUN", "void run_generated() {", *runs, "}", "#endif", ""])
