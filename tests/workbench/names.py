MARKUP = "</script><img src=x onerror=alert(1)>\"'{{ 7*7 }} é&a=b#%2F"
ODD_WORKSPACE = f"=small {MARKUP}"
