package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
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
	"LICENSE", "README.md", "docs/*.*", "docs/*/*.*", "scenarios/*.toml", "scenarios/traces/*", "scenarios/corpus/*", "scenarios/models/*", "scripts/slurm-sweep.sh",
}

func companions(env []string) []file {
	files := []file{{"THIRD-PARTY-NOTICES.txt", notices(env), regular}}
	for _, pattern := range shipped {
		for _, path := range must(filepath.Glob(filepath.FromSlash(pattern))) {
			f := file{filepath.ToSlash(path), must(os.ReadFile(path)), regular}
			if filepath.Ext(path) == ".sh" {
				f.mode = executable
			}
			files = append(files, f)
		}
	}
	return files
}

var licenceFile = regexp.MustCompile(`(?i)^(un)?(licen[cs]e|copying|notice)`)

// notices gathers the licences of the modules in the program, which ask to travel with it.
func notices(env []string) []byte {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}|{{.Dir}}{{end}}{{end}}`
	listing := must(goCommand(env, "list", "-deps", "-f", format, mainPackage))
	goRoot := must(goCommand(env, "env", "GOROOT"))
	listing = append(listing, "Go's runtime and standard library|"+string(goRoot)...)
	var text bytes.Buffer
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(listing)))) {
		module, dir, found := strings.Cut(strings.TrimSpace(line), "|")
		if !found {
			continue
		}
		fmt.Fprintf(&text, "==== %s ====\n\n", module)
		for _, entry := range must(os.ReadDir(dir)) {
			if !entry.IsDir() && licenceFile.MatchString(entry.Name()) {
				fmt.Fprintf(&text, "%s\n\n", bytes.TrimSpace(must(os.ReadFile(filepath.Join(dir, entry.Name())))))
			}
		}
	}
	return text.Bytes()
}

// stamp is every member's time, so that one commit always gives the same archive.
var stamp = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

func tarOf(folder string, files []file) []byte {
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressor)
	for _, f := range files {
		header := &tar.Header{Name: path.Join(folder, f.name), Size: int64(len(f.data)), Mode: int64(f.mode), ModTime: stamp}
		check(archive.WriteHeader(header))
		must(archive.Write(f.data))
	}
	check(errors.Join(archive.Close(), compressor.Close()))
	return out.Bytes()
}

func zipOf(folder string, files []file) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, f := range files {
		header := &zip.FileHeader{Name: path.Join(folder, f.name), Method: zip.Deflate, Modified: stamp}
		header.SetMode(f.mode)
		must(must(archive.CreateHeader(header)).Write(f.data))
	}
	check(archive.Close())
	return out.Bytes()
}
