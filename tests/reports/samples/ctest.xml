<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="8"
	failures="4"
	disabled="1"
	skipped="2"
	hostname=""
	time="0"
	timestamp="2026-12-25T14:18:14"
	>
	<testcase name="add" classname="add" time="0.00476428" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="bad one" classname="bad one" time="0.00629204" status="fail">
		<failure message=""/>
		<system-out>expected 4
</system-out>
	</testcase>
	<testcase name="segv" classname="segv" time="0.0034734" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="slow" classname="slow" time="0.199019" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="skip" classname="skip" time="0.00933223" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
	<testcase name="off" classname="off" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="missing" classname="missing" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: /no/such</system-out>
	</testcase>
	<testcase name="Kernels.Bad" classname="Kernels.Bad" time="0.0083282" status="fail">
		<failure message=""/>
		<system-out>Running main() from ./googletest/src/gtest_main.cc
Note: Google Test filter = Kernels.Bad
[==========] Running 1 test from 1 test suite.
[----------] Global test environment set-up.
[----------] 1 test from Kernels
[ RUN      ] Kernels.Bad
no newlinek.cc:3: Failure
Expected equality of these values:
  5
  2+2
    Which is: 4
[  FAILED  ] Kernels.Bad (0 ms)
[----------] 1 test from Kernels (0 ms total)

[----------] Global test environment tear-down
[==========] 1 test from 1 test suite ran. (0 ms total)
[  PASSED  ] 0 tests.
[  FAILED  ] 1 test, listed below:
[  FAILED  ] Kernels.Bad

 1 FAILED TEST
</system-out>
	</testcase>
</testsuite>
