# shellcheck shell=sh
# The mount holds the first job's artifacts, in a folder for each attempt. No object stands for that folder.
fact mounted "$(cat mounted/*/note 2>&1 | tail -n 1)"
if touch mounted/written 2>/dev/null; then fact writable yes; else fact writable no; fi
