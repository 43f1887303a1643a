// Command parts is the simulate command line with one more placement rule, two-ends, and one more
// defragmenter, top-down. It is a module of its own, to show that neither needs a change to allocsim.
package main

import "github.com/allocsim/allocsim/cli"

func main() { cli.Main() }
