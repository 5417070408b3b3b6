#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12
# The Python package. Its cases share one interpreter, which is slow to start in a guest.

export PYTHONPATH=userspace/python LD_LIBRARY_PATH=build/lib OPENBLAS_NUM_THREADS=1
exec /usr/bin/python3 -B -u "${0%.sh}.py" "$@"
