#!/usr/bin/env python3
"""Prints the cost of each category, with a bar."""

import json
import sys

given = json.load(sys.stdin)
total = max(row["cost"] for row in given["costs"]) or 1
for row in sorted(given["costs"], key=lambda row: row["category"] is None):
    name, bar = ("Total", "") if row["category"] is None else (row["category"], "#" * round(40 * row["cost"] / total))
    print(f"{name:12} {row['tickets']:4} {row['cost']:10.2f}  {bar}".rstrip())
print(f"{given['tickets']['count']} different tickets. Counted more than once: {given['tickets']['repeated']}")
