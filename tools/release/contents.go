package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	regular    fs.FileMode = 0o644
	executable fs.FileMode = 0o755
)

// file is a member of an archive.
type file struct {
	name string
	data []byte
	mode fs.FileMode
}

// shipped is what goes beside the program, so that the README's commands and links work.
var shipped = []string{
	"LICENSE", "README.md", "docs/*.*", "docs/*/*.*", "scenarios/*.toml", "scenarios/traces/*", "scripts/slurm-sweep.sh",
}

func companions(env []string) ([]file, error) {
	notices, err := notices(env)
	if err != nil {
		return nil, err
	}
	files := []file{{"THIRD-PARTY-NOTICES.txt", notices, regular}}
	for _, pattern := range shipped {
		paths, err := filepath.Glob(filepath.FromSlash(pattern))
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			f := file{name: filepath.ToSlash(path), mode: regular}
			if f.data, err = os.ReadFile(path); err != nil {
				return nil, err
			}
			if filepath.Ext(path) == ".sh" {
				f.mode = executable
			}
			files = append(files, f)
		}
	}
	return files, nil
}

var licenceFile = regexp.MustCompile(`(?i)^(un)?(licen[cs]e|copying|notice)`)

// notices gathers the licences of the modules in the program, which ask to travel with it.
func notices(env []string) ([]byte, error) {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}|{{.Dir}}{{end}}{{end}}`
	listing, err := goCommand(env, "list", "-deps", "-f", format, mainPackage)
	if err != nil {
		return nil, err
	}
	goRoot, err := goCommand(env, "env", "GOROOT")
	if err != nil {
		return nil, err
	}
	listing = append(listing, "Go's runtime and standard library|"+string(goRoot)...)
	var text bytes.Buffer
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(listing)))) {
		module, dir, found := strings.Cut(strings.TrimSpace(line), "|")
		if !found {
			continue
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(&text, "==== %s ====\n\n", module)
		for _, entry := range entries {
			if entry.IsDir() || !licenceFile.MatchString(entry.Name()) {
				continue
			}
			licence, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&text, "%s\n\n", bytes.TrimSpace(licence))
		}
	}
	return text.Bytes(), nil
}
