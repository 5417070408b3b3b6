# SPDX-License-Identifier: GPL-2.0-only
"""The benchmarks, a module each. run.py finds a new one by itself.

A module defines:

measure(options)  Takes the figures, usually through compare.run_chosen(). Returns whether
                  every case ran; a missed target is a result, and no failure.
boot(guests)      Optional. Boots a guest named "guest" and sets it up; measure() then runs
                  in it. Without it, measure() runs on this machine.
collect(directory, options)
                  Optional. Runs on this machine afterwards, on what the guest left in $SCRATCH.
MAKE              Optional. The targets to build, if not all that a guest needs.
"""
