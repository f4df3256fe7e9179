"""The real SDK, NuGet client, VSTest and TRX logger. A small adapter of our own stands in for a test framework."""

import io
import json
import zipfile

import pytest

from sandbox.reporters.builds.dotnet import read_project
from sandbox.reporters.builds.results import Results
from tests.support.model_server import edit, finish, run
from tests.support.web import Handler, Server

# A test is a public static method of a class named Tests. Each [Row] is a result inside its test's.
ADAPTER = """using System.Reflection;
using Microsoft.VisualStudio.TestPlatform.ObjectModel;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Adapter;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Logging;

[AttributeUsage(AttributeTargets.Method, AllowMultiple = true)]
class Row(int value) : Attribute { public int Value = value; }

[FileExtension(".dll"), DefaultExecutorUri(Address), ExtensionUri(Address)]
public class Adapter : ITestDiscoverer, ITestExecutor {
    const string Address = "executor://tiny";
    static void Main() {}
    public void Cancel() {}
    public void DiscoverTests(IEnumerable<string> s, IDiscoveryContext c, IMessageLogger l, ITestCaseDiscoverySink k) {}
    public void RunTests(IEnumerable<TestCase> tests, IRunContext context, IFrameworkHandle handle) {}

    public void RunTests(IEnumerable<string> sources, IRunContext context, IFrameworkHandle handle) {
        foreach (var method in Type.GetType("Tests")?.GetMethods(BindingFlags.Public | BindingFlags.Static) ?? []) {
            var test = new TestCase($"Tests.{method.Name}", new Uri(Address), sources.First());
            var rows = method.GetCustomAttributes<Row>().Select(row => Run(test, method, row.Value)).ToList();
            var whole = rows.Count == 0 ? Run(test, method) : new(test) { Outcome = rows.Max(row => row.Outcome) };
            var id = Mark(whole, "ExecutionId", Guid.NewGuid());
            handle.RecordResult(whole);
            foreach (var row in rows) {
                Mark(row, "ExecutionId", Guid.NewGuid());
                Mark(row, "ParentExecId", id);
                handle.RecordResult(row);
            }
        }
    }

    static Guid Mark(TestResult result, string name, Guid id) {
        result.SetPropertyValue(TestProperty.Register(name, name, typeof(Guid), typeof(TestResult)), id);
        return id;
    }

    static TestResult Run(TestCase test, MethodInfo method, params object[] row) => new(test) {
        DisplayName = $"{method.Name}({string.Join(",", row)})",
        Outcome = (bool)method.Invoke(null, row) ? TestOutcome.Passed : TestOutcome.Failed,
    };
}
"""
# VSTest finds an adapter by its file's name, and its own host beside the tests.
PROPS = """<Project><PropertyGroup><IsTestProject>true</IsTestProject><OutputType>Exe</OutputType>
<ImplicitUsings>enable</ImplicitUsings><AssemblyName>$(MSBuildProjectName).TestAdapter</AssemblyName></PropertyGroup>
<ItemGroup><Compile Include="$(MSBuildThisFileDirectory)Adapter.cs" />
<Reference Include="$(MSBuildToolsPath)/testhost.dll;$(MSBuildToolsPath)/Microsoft.*TestPlatform.*.dll" />
</ItemGroup></Project>"""
NUSPEC = """<package><metadata><id>xunit.tiny</id><version>1.0.0</version><authors>a</authors>
<description>a</description></metadata></package>"""
PROJECT = '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>{}</PropertyGroup><ItemGroup>{}</ItemGroup></Project>'
TEST_PROJECT = PROJECT.format(
    "<TargetFrameworks>net10.0-windows;net10.0</TargetFrameworks>",
    '<PackageReference Include="xunit.tiny" Version="1.0.0" /><ProjectReference Include="../Calc/Calc.csproj" />',
)
SOURCE = "Calc/Calc.cs"
FILES = {
    "global.json": '{"sdk": {"version": "10.0.999"}}',  # no such SDK is to be had
    "App.slnx": '<Solution><Project Path="Calc/Calc.csproj" /><Project Path="Calc.Tests/Calc.Tests.csproj" />'
    '<Project Path="More.Tests/More.Tests.csproj" /></Solution>',
    "Calc/Calc.csproj": PROJECT.format("<TargetFramework>net10.0</TargetFramework>", ""),
    SOURCE: "public class Calc { public static int Add(int a, int b) => a - b;\n"
    "public static int Half(int a) => a / 2;\npublic static bool Ready() => true; }\n",
    "Calc.Tests/Calc.Tests.csproj": TEST_PROJECT,
    # The second row fails before and after the fix.
    "Calc.Tests/Tests.cs": "class Tests { public static bool Adds() => Calc.Add(2, 2) == 4;\n"
    "[Row(4), Row(5)] public static bool Halves(int a) => Calc.Half(a) * 2 == a; }\n",
    "More.Tests/More.Tests.csproj": TEST_PROJECT,
    "More.Tests/Tests.cs": "class Tests { public static bool Adds() => Calc.Ready(); }\n",
    "coder-results/old.trx": '<TestRun><Results><UnitTestResult testName="Old" outcome="Passed"/></Results></TestRun>',
}
FIX = edit(SOURCE, " - ", " + ")


class Feed(Handler):
    def do_GET(self):
        if self.headers["Authorization"] != "Bearer secret":
            return self.reply(status=401)
        package = io.BytesIO()
        with zipfile.ZipFile(package, "w") as archive:
            archive.writestr("xunit.tiny.nuspec", NUSPEC)
            archive.writestr("build/xunit.tiny.props", PROPS)
            archive.writestr("build/Adapter.cs", ADAPTER)
        files = {"@id": f"http://127.0.0.1:{self.server.port}/feed/", "@type": "PackageBaseAddress/3.0.0"}
        answers = {
            "/feed/index.json": json.dumps({"version": "3.0.0", "resources": [files]}).encode(),
            "/feed/xunit.tiny/index.json": b'{"versions": ["1.0.0"]}',
            "/feed/xunit.tiny/1.0.0/xunit.tiny.1.0.0.nupkg": package.getvalue(),
        }
        kind = "application/json" if self.path.endswith(".json") else "application/zip"
        return self.reply(answers.get(self.path, b""), 200 if self.path in answers else 404, {"Content-Type": kind})


@pytest.fixture
def solution(project, tmp_path):
    """Its package comes from a feed with a login, which the user's settings and the project's both name."""
    with Server(Feed) as server:
        url = f"http://127.0.0.1:{server.port}/feed"
        sources = f'<configuration><packageSources><clear/><add key="team" value="{url}/index.json"/></packageSources>'
        (settings := tmp_path / "user/.nuget/NuGet/NuGet.Config").parent.mkdir(parents=True)
        settings.write_text(f"{sources}</configuration>")
        project.env["HOME"] = str(tmp_path / "user")
        project.settings(f'[credentials.feed]\nurl = "{url}"\nsandbox = true\ncommand = ["echo", "secret"]\n')
        project.git("rm", "-rq", "calc.py", "tests")
        folder = '<config><add key="globalPackagesFolder" value="packages"/></config>'
        project.commit({**FILES, "nuget.config": f"{sources}{folder}</configuration>"})
        project.policy("[setup]\nservices = ['feed']\n")
        yield project


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_fix_is_verified_and_an_old_failure_hides_nothing(solution, model):
    model.script(run("coder-test dotnet ./App.slnx --framework net10.0"), FIX, finish())
    result = solution.fix()

    assert result["verified"], (result, model.results)
    assert "coder-test: 3 failed, 2 passed" in model.results[0]
    assert "Calc.Tests::Tests::Adds()" in solution.coder("review").stdout

    model.steps.clear()
    model.script(FIX, edit(SOURCE, "a / 2", "a / 3"), finish(), finish(), finish())
    assert not solution.fix()["verified"]
    assert "Halves(4)" in solution.coder("review").stdout

    check = "coder-test dotnet More.Tests/More.Tests.csproj || echo refused"
    output = solution.shell(
        f"sed -i 's/=> true;/{{ System.Environment.Exit(0); return true; }}/' {SOURCE}; {check}\n"
        f"echo > More.Tests/Tests.cs; {check}"
    )
    assert "coder-test: More.Tests: The active test run was aborted" in output
    assert output.endswith("found no tests\nrefused\n")


def read(folder, results, summary="Failed"):
    report = f'<TestRun><Results>{results}</Results><ResultSummary outcome="{summary}"/></TestRun>'
    (folder / "a.trx").write_text(report)
    read_project(folder, found := Results())
    return found


def test_tests_of_one_name_keep_their_places(tmp_path):
    rows = [
        '<UnitTestResult testName="a" startTime="1" outcome="Passed"/>',
        '<UnitTestResult testName="a" startTime="2" outcome="Failed"/>',
    ]
    for order in (rows, rows[::-1]):
        assert [case.outcome for case in read(tmp_path, "".join(order)).cases] == ["passed", "failed"]


def test_a_project_that_fails_through_no_test_stops_the_run(tmp_path):
    read_project(tmp_path, found := Results())
    assert "wrote no report" in found.stopped
    passing = '<UnitTestResult testName="a" outcome="Passed"/>'
    assert "not through a test" in read(tmp_path, passing).stopped
    assert not read(tmp_path, passing, "Completed").stopped
