package compat

import (
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
)

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	flagLine := regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	var names []string
	for _, line := range lines(output(t, "simulate", "__complete", "")) {
		command, _, described := strings.Cut(line, "\t")
		if !described {
			continue
		}
		for _, match := range flagLine.FindAllStringSubmatch(output(t, "simulate", "help", command), -1) {
			for _, flag := range match[1:] {
				names = append(names, strings.TrimSpace(command+" "+flag))
			}
		}
	}
	requireStillThere(t, "flags.txt", names)
}

func TestReleasedJSONFieldsRemain(t *testing.T) {
	const failed = "scenarios/traces/llama_lora.wrapped-oom.pickle.zst"
	var names []string
	for _, command := range [][]string{
		{"inspect", failed},
		{"compare", failed, "--policy", "torch"},
		{"verify", failed},
		{"advise", failed, "--limit", "5788663808"},
		{"fit", failed, "--policy", "tlsf"},
		{"plan", failed},
		{"list", "policies"},
		{"list", "hardware"},
		{"list", "generators"},
	} {
		var value any
		require.NoError(t, json.Unmarshal([]byte(output(t, append(append([]string{"simulate"}, command...), "--json")...)), &value))
		names = append(names, fields(strings.TrimSuffix(command[0]+" "+command[1], " "+failed)+": ", value)...)
	}
	requireStillThere(t, "json-fields.txt", names)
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
			}
			paths = append(append(paths, path+"."+key), fields(path+"."+key, item)...)
		}
	}
	return paths
}
