_BASE_: canet.yaml
MODEL:
  UNCERTAINTY:
    ENABLED: False
OUTPUT_DIR: output/short/canet_m2
