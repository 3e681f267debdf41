<?xml version="1.0" encoding="UTF-8"?>
<testsuites time="0.16">
<testsuite name="My Suite" tests="8" failures="3" skipped="1" time="0.16">
<testcase classname="My Suite.My Suite" name="add.mlir" time="0.00"/>
<testcase classname="My Suite.My Suite" name="norun.mlir" time="0.00">
  <failure><![CDATA[Test has no 'RUN:' line]]></failure>
</testcase>
<testcase classname="My Suite.My Suite" name="npu.mlir" time="0.00">
  <skipped message="Missing required feature(s): npu"/>
</testcase>
<testcase classname="My Suite.My Suite" name="retry.mlir" time="0.01"/>
<testcase classname="My Suite.sub" name="bad.mlir" time="0.01">
  <failure><![CDATA[Exit Code: 1

Command Output (stdout):
--
# RUN: at line 1
echo "expected 4, got 5"; false
# executed command: echo 'expected 4, got 5'
# .---command stdout------------
# | expected 4, got 5
# `-----------------------------
# executed command: false
# note: command had no output on stdout or stderr
# error: command failed with exit status: 1

--
]]></failure>
</testcase>
<testcase classname="My Suite.sub" name="mul (1).mlir" time="0.10"/>
<testcase classname="My Suite.My Suite" name="xf.mlir" time="0.01"/>
<testcase classname="My Suite.My Suite" name="xp.mlir" time="0.02">
  <failure><![CDATA[Exit Code: 0

Command Output (stdout):
--
# RUN: at line 2
true
# executed command: true

--
]]></failure>
</testcase>
</testsuite>
</testsuites>
