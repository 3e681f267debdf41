#!/bin/sh
# Only the part that the workflow calls.
test "$1" = --get-wheel-version && echo 21.0.0+standin
