#!/bin/bash
# Installs uv from PyPI, into the Python that jobs get.
set -euo pipefail

/opt/python/bin/pip install --no-cache-dir "uv==$UV_VERSION"
