"""Lets a test call a target's functions: one line of JSON in, one out."""

import json
import os
import sys


def serve(functions):
    os.write(sys.stdout.fileno(), b"%d\n" % os.getpid())
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(functions[name](*arguments)), flush=True)
