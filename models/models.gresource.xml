<?xml version="1.0" encoding="UTF-8"?>
<gresources>
  <gresource prefix="/tidlinfer/models">
    <file>ball/labels.txt</file>
    <file>ball/model.onnx</file>
    <file>ball/model.onnx.modelinfo</file>
    <file>catalogue.ini</file>
    <file>labels/coco.txt</file>
    <file>labels/person.txt</file>
  </gresource>
</gresources>
