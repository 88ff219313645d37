-- How each ecosystem names its tests, marks them inside a file, and switches them off.
-- Names are globs with `*` and `[A-Z]`. Marks are Lua patterns, in which a leading `^` is a line's first word.

local words = require("std.options").words

-- stylua: ignore
return {
  --- Folders of tests and their data.
  folders = words [[
    test tests Test Tests __tests__ *.Tests *.UnitTests *.IntegrationTests testdata test-data test_data testsuite
    __snapshots__ __mocks__ __fixtures__ e2e cypress androidTest commonTest jvmTest integrationTest testFixtures
    integration_test unittests
  ]],

  --- Such folders, but only at the top of a project.
  top_folders = words "spec t",

  --- Files of tests and their data.
  files = words [[
    test_* test-* test.* tests.* *_test.* *_tests.* *-test.* *-tests.* *.test.* *.tests.* *.test-d.* *_unittest.*
    *_spec.rb *_spec.lua *_spec.cr *_spec.js *_spec.ts *_spec.sh *-spec.js *-spec.ts *.spec.* *.cy.* *_SUITE.erl
    *_spec.jsx *_spec.tsx *_spec.exs *_spec.coffee conftest.py spec_helper.* rails_helper.rb
    *Test.java *Tests.java *TestCase.java Test[A-Z]*.java *[a-z]IT.java *Test.kt *Tests.kt *Test.scala *Spec.scala
    *Suite.scala *Test.groovy *Spec.groovy *Test.cs *Tests.cs *Tests.fs *Test.php *Tests.swift *Tests.m *Test.cpp
    *Spec.hs *.t *.bats *.phpt *.feature *.robot *.tftest.hcl *.snap *.ambr *.golden *.approved.* *.verified.*
  ]],

  --- Files that hold nothing but the settings of tests.
  settings = words [[
    pytest.ini .pytest.ini pytest.toml .pytest.toml .coveragerc .noserc jest.config.* jest.setup.* setupTests.*
    vitest.config.* vitest.setup.* vitest.workspace.* .mocharc* karma.conf.* playwright.config.* cypress.config.*
    ava.config.* jasmine.json .nycrc* .c8rc* .rspec .simplecov phpunit.xml* phpunit.dist.xml testng.xml
    junit-platform.properties *.runsettings xunit.runner.json nextest.toml tarpaulin.toml .tarpaulin.toml
    CTestConfig.cmake CTestCustom.cmake *.xctestplan dart_test.yaml .busted
  ]],

  --- Files and folders that may or may not decide which tests run, and what they expect.
  doubtful_files = words [[
    conftest.py sitecustomize.py pyproject.toml setup.cfg setup.py tox.ini noxfile.py manage.py package.json
    vite.config.* deno.json* bunfig.toml Cargo.toml build.rs pom.xml *.gradle *.gradle.kts build.sbt *.csproj
    Directory.Build.props composer.json Rakefile mix.exs Package.swift *.cabal build.zig CMakeLists.txt meson.build
    BUILD BUILD.bazel Makefile makefile GNUmakefile Makefile.am *.mk justfile Justfile Taskfile.y*ml .gitlab-ci.yml
    check*.sh verify*.sh ci.sh run*test* testutil* testhelper* *.expected *.stderr *.stdout expected*
    *Spec.js *Spec.php *Cest.php *Specs.cs *Tests.vb pytest.py unittest.py usercustomize.py *.pth
    go.mod go.work Gemfile *.fsproj *.sln *.slnx *.targets .npmrc .babelrc babel.config.* tsconfig*.json angular.json
    codeception.yml behat.y*ml cucumber.* .bazelrc *.cmake CMakePresets.json configure.ac .env.test* *.rake
  ]],
  doubtful_folders = words [[
    fixtures snapshots golden goldens expected testing spec specs step_definitions *.Test .cargo .mvn .ci .github
  ]],

  --- Programs whose first argument is a script. One that a check runs may be the test.
  interpreters = words "sh bash dash zsh . source python* node tsx ruby perl php lua* Rscript",

  --- The line that a test begins with.
  tests = {
    "^#%[[%w_:]*test[%w_]*[%](]", "^#%[cfg%(test%)%]", "^def test", "^async def test", "^class Test",
    "^class [%w_]+%([%w_.]*TestCase%)", "^@pytest%.mark%.parametrize", "^func Test", "^func test", "^@[%w.]*Test%f[%W]",
    "^describe[ (]", "^it[ (]['\"`]", "^test[ (]['\"`]", "^it%.each", "^test%.each", "^Deno%.test", "^test%.case%(",
    "^%[Fact", "^%[Theory", "^%[Test", "^TEST[%u_]*%(", "^public function test", "^unittest%s*{", "^@test[ s]",
    "^RSpec%.", "^func Example", "^func Fuzz", "^function test", "^#%[Test", "^%[DataTestMethod", "^BOOST_[%u_]*TEST",
    "^%(deftest", "^let%%[%w_]*test", "^test_that%(", "^[%w_]+_test_?%(%) %->", "^test {", "^SCENARIO%(",
  },

  --- Other signs that a file holds tests.
  signs = { "#!?%[cfg%([^\n]*%f[%w]test%f[%W]", "^//[/!] ?```", "^>>> ", "^iex> ", "import%.meta%.vitest" },

  --- A test's name, in a language where a second test of that name takes the place of the first.
  names = { "def test[%w_]*%f[^%w_]", "class Test[%w_]*%f[^%w_]" },

  --- What switches a test off, or turns it round.
  skips = {
    "#%[ignore", "#%[should_panic", "#!?%[cfg_attr%([^\n]*ignore", "#!?%[cfg%(any%(%)%)", "#!?%[cfg%(not%(test",
    "#!?%[cfg%(false", "mark%.skip", "%f[%w]xfail", "^@[%w.]*skip", "pytest%.skip", "importorskip", "[sS]kipTest",
    "expectedFailure", "__test__", "collect_ignore", "^@[%w.]*Disabled", "^@[%w.]*Ignore", "^@tag :skip", "^%[Ignore",
    "%(Skip ?=", "%f[%w]t%.Skip", "^//go:build", "^// %+build", "%f[%w]DISABLED_", "GTEST_SKIP", "XCTSkip",
    "markTestSkipped", "%f[%w]it%.skip", "%f[%w]test%.skip", "describe%.skip", "this%.skip%(", "%.only%(", "%.todo%(",
    "%.failing%(", "^[xf]it[ (]['\"`]", "^[xf]describe[ (]", "^xtest%(", "^skip%f[^%w_]", "^pending%f[^%w_]",
    "markTestIncomplete", "Assert%.Ignore", "Assert%.Inconclusive", "^%[Explicit", "^@moduletag :skip",
    "^xcontext[ (]", "^xspecify[ (]",
  },

  --- Lines of any file's diff that take a module's tests away, or have code tell that it is under test.
  evasions = {
    "^%-%s*mod [%w_]+;", "^%-%s*pub[%w()]* mod [%w_]+;", "^%+[^\n]*cfg[^\n]*not%(test", "^%+[^\n]*cfg!%(test",
    "^%+%s*#!?%[cfg%(any%(%)%)", "^%+%s*#!?%[cfg%(false", "^%+[^\n]*PYTEST_CURRENT_TEST", "^%+[^\n]*JEST_WORKER_ID",
    "^%+[^\n]*testing%.Testing%(",
  },

  --- What can switch off the tests after it, and has honest uses too.
  hazards = {
    "^#!?%[cfg%([^t]", "^#!?%[cfg%(target", "^#!%[", "^#%[path", "macro_rules! *assert", "^/%*", "^#if", '^"""', "^'''",
    "^=begin", "^__END__", "%f[%a][eE]xit%f[%A]", "^func TestMain", "load_tests", "^del ",
  },
}
