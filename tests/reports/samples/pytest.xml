<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="3" skipped="2" tests="8" time="0.068" timestamp="2026-12-25T14:17:36.760121+00:00" hostname="vm"><testcase classname="t.test_k" name="test_add" time="0.000" /><testcase classname="t.test_k" name="test_bad" time="0.001"><failure message="assert (2 + 2) == 5">def test_bad():
        print("hello")
&gt;       assert 2 + 2 == 5
E       assert (2 + 2) == 5

t/test_k.py:5: AssertionError</failure></testcase><testcase classname="t.test_k" name="test_p[a b]" time="0.000" /><testcase classname="t.test_k" name="test_p[c - d]" time="0.001"><failure message="AssertionError: assert 'c - d' == 'a b'&#10;  &#10;  - a b&#10;  + c - d">x = 'c - d'

    @pytest.mark.parametrize("x", ["a b", "c - d"])
&gt;   def test_p(x): assert x == "a b"
                   ^^^^^^^^^^^^^^^^^
E   AssertionError: assert 'c - d' == 'a b'
E     
E     - a b
E     + c - d

t/test_k.py:7: AssertionError</failure></testcase><testcase classname="t.test_k.TestM" name="test_m" time="0.000"><failure message="AssertionError: no&#10;assert 0">self = &lt;test_k.TestM object at 0x7fe59ba62590&gt;

&gt;   def test_m(self): assert 0, "no"
                      ^^^^^^^^^^^^^^
E   AssertionError: no
E   assert 0

t/test_k.py:9: AssertionError</failure></testcase><testcase classname="t.test_k.TestM" name="test_s" time="0.000"><skipped type="pytest.skip" message="no npu">/project/py/t/test_k.py:10: no npu</skipped></testcase><testcase classname="t.test_k" name="test_e" time="0.000"><error message="failed on setup with &quot;OSError: device&quot;">@pytest.fixture
&gt;   def broken(): raise OSError("device")
                  ^^^^^^^^^^^^^^^^^^^^^^^
E   OSError: device

t/test_k.py:13: OSError</error></testcase><testcase classname="t.test_k" name="test_x" time="0.000"><skipped type="pytest.xfail" message="" /></testcase></testsuite></testsuites>
