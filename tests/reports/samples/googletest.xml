<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="7" failures="2" disabled="0" errors="0" time="0" timestamp="2026-12-25T14:18:14.469" name="AllTests">
  <testsuite name="Kernels" tests="4" failures="1" disabled="0" skipped="1" errors="0" time="0" timestamp="2026-12-25T14:18:14.469">
    <testcase name="Add" file="k.cc" line="2" status="run" result="completed" time="0" timestamp="2026-12-25T14:18:14.469" classname="Kernels" />
    <testcase name="Bad" file="k.cc" line="3" status="run" result="completed" time="0" timestamp="2026-12-25T14:18:14.469" classname="Kernels">
      <failure message="k.cc:3&#x0A;Expected equality of these values:&#x0A;  5&#x0A;  2+2&#x0A;    Which is: 4" type=""><![CDATA[k.cc:3
Expected equality of these values:
  5
  2+2
    Which is: 4]]></failure>
    </testcase>
    <testcase name="Quiet" file="k.cc" line="4" status="run" result="completed" time="0" timestamp="2026-12-25T14:18:14.469" classname="Kernels" />
    <testcase name="Skip" file="k.cc" line="5" status="run" result="skipped" time="0" timestamp="2026-12-25T14:18:14.469" classname="Kernels">
      <skipped message="k.cc:5&#x0A;no npu"><![CDATA[k.cc:5
no npu]]></skipped>
    </testcase>
  </testsuite>
  <testsuite name="Last" tests="1" failures="0" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-25T14:18:14.469">
    <testcase name="Crash" file="k.cc" line="9" status="run" result="completed" time="0" timestamp="2026-12-25T14:18:14.469" classname="Last" />
  </testsuite>
  <testsuite name="Small/P" tests="2" failures="1" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-25T14:18:14.469">
    <testcase name="Even/0" value_param="2" file="k.cc" line="7" status="run" result="completed" time="0" timestamp="2026-12-25T14:18:14.469" classname="Small/P" />
    <testcase name="Even/1" value_param="3" file="k.cc" line="7" status="run" result="completed" time="0" timestamp="2026-12-25T14:18:14.469" classname="Small/P">
      <failure message="k.cc:7&#x0A;Expected equality of these values:&#x0A;  0&#x0A;  GetParam() % 2&#x0A;    Which is: 1" type=""><![CDATA[k.cc:7
Expected equality of these values:
  0
  GetParam() % 2
    Which is: 1]]></failure>
    </testcase>
  </testsuite>
</testsuites>
