// Command release builds the release archives, with their checksums. It needs only Go. Run it
// from the root of the repository:
//
//	go run ./tools/release -version v1.0.0
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/safefile"
)

const (
	mainPackage = "./cmd/simulate"
	versionName = "github.com/allocsim/allocsim/internal/version.release"
)

var versionPattern = regexp.MustCompile(`^[\w.+-]+$`)

type release struct {
	version, out string
	trimPaths    bool
}

// check ends the program on an error: a release is of no use in part.
func check(err error) {
	if err != nil {
		log.Fatal("release: ", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	log.SetFlags(0)
	var r release
	flag.StringVar(&r.version, "version", "", "the version to stamp (default: what git describes, else devel)")
	flag.StringVar(&r.out, "out", "dist", "the folder for the archives")
	flag.BoolVar(&r.trimPaths, "trimpath", true, "keep this machine's paths out of the program; false builds faster, for a trial")
	targets := flag.String("targets", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64", "the platforms")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	check(r.buildAll(strings.Split(*targets, ",")))
}

func (r release) buildAll(targets []string) error {
	if _, err := os.Stat(mainPackage); err != nil {
		return errors.New("run this from the root of the repository")
	}
	if r.version == "" {
		r.version = "devel"
		if described, err := exec.Command("git", "describe", "--tags", "--always", "--dirty").Output(); err == nil {
			r.version = strings.TrimSpace(string(described))
		}
	}
	if !versionPattern.MatchString(r.version) {
		return fmt.Errorf("version %q cannot be part of a file name", r.version)
	}
	var checksums bytes.Buffer
	for _, target := range targets {
		name, archive := r.build(target)
		check(safefile.WriteBytes(filepath.Join(r.out, name), archive))
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(r.out, name))
	}
	return safefile.WriteBytes(filepath.Join(r.out, "SHA256SUMS"), checksums.Bytes())
}

// build returns one platform's archive and its file name.
func (r release) build(target string) (name string, archive []byte) {
	system, architecture, found := strings.Cut(target, "/")
	if !found {
		check(fmt.Errorf("%s: a target is OS/ARCH, as in linux/amd64", target))
	}
	env := append(os.Environ(), "GOOS="+system, "GOARCH="+architecture, "CGO_ENABLED=0")
	program, files := must(r.compile(env)), companions(env)
	folder := strings.Join([]string{"allocsim", r.version, system, architecture}, "-")
	if system == "windows" {
		return folder + ".zip", zipOf(folder, append(files, file{"simulate.exe", program, executable}))
	}
	return folder + ".tar.gz", tarOf(folder, append(files, file{"simulate", program, executable}))
}

// compile returns its error, so that its scratch folder is removed first.
func (r release) compile(env []string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "allocsim-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "simulate")
	_, err = goCommand(env, "build", "-trimpath="+strconv.FormatBool(r.trimPaths), "-buildvcs=false",
		"-ldflags=-s -w -X "+versionName+"="+r.version, "-o", program, mainPackage)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(program)
}

func goCommand(env []string, args ...string) ([]byte, error) {
	command := exec.Command("go", args...)
	command.Env, command.Stderr = env, os.Stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", args[0], err)
	}
	return output, nil
}
