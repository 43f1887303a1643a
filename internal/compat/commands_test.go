package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
)

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	flagLine := regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	var names []string
	for program, prefix := range map[string]string{"simulate": "", "simulate-live": "simulate-live "} {
		for _, line := range lines(output(t, program, "__complete", "")) {
			command, _, described := strings.Cut(line, "\t")
			if !described {
				continue
			}
			for _, match := range flagLine.FindAllStringSubmatch(output(t, program, "help", command), -1) {
				for _, flag := range match[1:] {
					names = append(names, strings.TrimSpace(prefix+command+" "+flag))
				}
			}
		}
	}
	requireStillThere(t, "flags.txt", names)
}

func TestReleasedJSONFieldsRemain(t *testing.T) {
	const failed = "scenarios/traces/llama_lora.wrapped-oom.pickle.zst"
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	output(t, "simulate", "gen", "training:batch=2", "--out", at("2.csv"))
	output(t, "simulate", "gen", "training:batch=4", "--out", at("4.csv"))
	const scenario = "version = 1\n[[trace]]\ngenerator = 'churn:events=200,live=20'\nseed = [1, 2]\n[[policy]]\nuse = ['tlsf', 'buddy']\n"
	require.NoError(t, os.WriteFile(at("s.toml"), []byte(scenario), 0o644))
	var names []string
	for _, run := range []struct {
		label string
		args  []string
	}{
		{"inspect", []string{failed}},
		{"compare", []string{failed, "--policy", "torch"}},
		{"verify", []string{failed}},
		{"advise", []string{failed, "--limit", "5788663808"}},
		{"fit", []string{failed, "--policy", "tlsf"}},
		{"plan", []string{failed}},
		{"scale", []string{"2=" + at("2.csv"), "4=" + at("4.csv"), "--policy", "tlsf", "--capacity", "8GiB"}},
		{"kv", []string{"chat:requests=10", "--num-blocks", "1000"}},
		{"run", []string{at("s.toml"), "--out", at("a"), "--format", "svg"}},
		{"run", []string{at("s.toml"), "--out", at("b"), "--format", "svg", "--capacity", "1GiB"}},
		{"report --summary", []string{at("a"), "--format", "svg"}},
		{"diff", []string{at("a"), at("b")}},
		{"tune", []string{at("s.toml"), "--policy", "tlsf", "--budget", "2", "--out", at("tuned")}},
		{"list policies", nil},
		{"list defragmenters", nil},
		{"list hardware", nil},
		{"list generators", nil},
		{"list kv", nil},
	} {
		var value any
		command := slices.Concat([]string{"simulate"}, strings.Fields(run.label), run.args, []string{"--json"})
		require.NoError(t, json.Unmarshal([]byte(output(t, command...)), &value))
		names = append(names, fields(run.label+": ", value)...)
	}
	requireStillThere(t, "json-fields.txt", names)
}

func TestReleasedPythonNamesRemain(t *testing.T) {
	source, err := os.ReadFile(testenv.Root("cmd", "liballocsim", "allocsim_torch.py"))
	require.NoError(t, err)
	var names []string
	for _, function := range regexp.MustCompile(`(?m)^def ([a-z]\w*)\((.*)\)`).FindAllStringSubmatch(string(source), -1) {
		for i, parameter := range regexp.MustCompile(`(\w+):`).FindAllStringSubmatch(function[2], -1) {
			names = append(names, fmt.Sprintf("%s: parameter %d is %s", function[1], i+1, parameter[1]))
		}
	}
	require.NotEmpty(t, names)
	requireStillThere(t, "python-names.txt", names)
}

// fields lists the path of every field. An item of a list that has a name or a key, such as a
// policy or one of its options, goes by that, so that those stay too.
func fields(path string, value any) []string {
	var paths []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			paths = append(paths, fields(path+"[]", item)...)
		}
	case map[string]any:
		for key, item := range value {
			if name, ok := item.(string); ok && strings.HasPrefix(path, "list") && (key == "name" || key == "key") {
				for _, option := range fields(path+name+".options", value["options"]) {
					if strings.Contains(option, "=") {
						paths = append(paths, option)
					}
				}
				paths = append(paths, path+"."+key+"="+name)
				choices, _ := value["choices"].([]any)
				for _, choice := range choices {
					paths = append(paths, fmt.Sprintf("%s.%s=%s may be %v", path, key, name, choice))
				}
			}
			paths = append(append(paths, path+"."+key), fields(path+"."+key, item)...)
		}
	}
	return paths
}
