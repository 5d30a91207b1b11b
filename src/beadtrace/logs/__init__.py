"""Files in any format, and frames, as the attempts table.

detection -> layout -> events -> first attempts is the way of every log. `pipeline` takes it in
memory; `batches` takes it a few workspaces at a time, for `pieces` and `streaming`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
