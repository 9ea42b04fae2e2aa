import sys

from cffi_cl.cli import main

sys.exit(main())
