<?xml version="1.0" encoding="UTF-8"?>
<gresources>
  <gresource prefix="/org/tidlinfer/page">
    <file>app.js</file>
    <file>chart.js</file>
    <file>common.js</file>
    <file>editor.js</file>
    <file>events.js</file>
    <file>health.js</file>
    <file>icon.svg</file>
    <file>index.html</file>
    <file>stage.js</file>
    <file>style.css</file>
  </gresource>
</gresources>
