from hive.checks.arithmetic.equations import equations_in
from hive.checks.arithmetic.judging import holds, is_asserted, is_claim
from hive.core.records import Finding
def check_arithmetic(text, final=None):
    out=[]
    for e in equations_in(text):
        if is_claim(e) and not holds(e) and is_asserted(e):
            out.append(Finding("arithmetic",str(float(e.left.value))[:14] if abs(e.left.value)<1e300 else "big",(e.left.start,e.right.end)))
    return out
