"""Reading and profiling annotations: tables, masks, COCO and Pascal VOC."""
