"""How far `hive.check` agrees with the JSON-Schema-Test-Suite."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import hive


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a JSONL file of part, schema, data and valid")
    agreed = defaultdict(list)
    for test in map(json.loads, parser.parse_args().suite.read_bytes().splitlines()):
        status = hive.check(json.dumps(test["data"]), schema=test["schema"]).status
        agreed[test["part"]].append(status == ("pass" if test["valid"] else "fail"))
    for part, results in agreed.items():
        print(f"{part}: {sum(results)} of {len(results)}")


if __name__ == "__main__":
    main()
