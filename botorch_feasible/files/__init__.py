"""Users' files: tables as people save them, and the study file. It knows no study."""
