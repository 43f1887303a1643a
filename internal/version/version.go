// Package version says which allocsim a program was built from.
package version

import (
	"runtime"
	"runtime/debug"
)

const module = "github.com/allocsim/allocsim"

// release is set by the linker in release archives.
var release string

// String returns the version with the toolchain and platform: "v1.0.0 (go1.26.8 linux/amd64)".
func String() string {
	return number() + " (" + runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH + ")"
}

// number falls back on what the go command derived from the repository's tag or commit.
func number() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Replace == nil && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
