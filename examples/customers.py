"""Segment customers from the command line, and check next month's file against the segments.

Give it a table of spending and the flags for it. Without one it uses synthetic customers.
"""

import argparse
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd

parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to softmeans fit.")
parser.add_argument("--table", help="a customer in each row")
parser.add_argument("--next-month", help="a table with the same columns")
args, flags = parser.parse_known_args()

if not args.table:
    print("Using synthetic customers: grocers, cafes and fishmongers. Next month is in cents.")
    rng, trade = np.random.default_rng(0), np.arange(450) % 3
    usual = np.array([[900, 6000, 300, 4000], [3000, 1500, 400, 300], [9000, 300, 5000, 200]])
    spending = pd.DataFrame(
        (usual[trade] * rng.lognormal(0, 0.7, (450, 4))).round(),
        pd.Index([f"customer {i}" for i in range(450)], name="name"),
        ["fresh", "dairy", "frozen", "paper"],
    )
    orders = np.where(rng.random(450) < np.array([0.8, 0.4, 0.1])[trade], "online", "by phone")
    args.table, args.next_month = "synthetic_customers.csv", "synthetic_next_month.csv"
    spending.assign(orders=orders).to_csv(args.table)
    (100 * spending).assign(orders=orders).to_csv(args.next_month)
    flags = ["--categorical", "orders", *flags]


def softmeans(*arguments):
    print("\n$ softmeans", shlex.join(arguments), flush=True)
    subprocess.run([sys.executable, "-m", "softmeans", *arguments], check=True)


outputs = ["--model", "customers.json", "--out", "segments.xlsx"]
outputs += ["--report", "customers.html", "--plot", "customers.png"]
softmeans("fit", args.table, "-c", "3", "--scale", "log", *outputs, *flags)
if args.next_month:
    softmeans("predict", "customers.json", args.next_month)
