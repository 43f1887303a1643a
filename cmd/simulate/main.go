// Command simulate replays GPU and NPU allocation traces against allocator policies.
// "simulate help" lists its commands.
package main

import "github.com/allocsim/allocsim/cli"

func main() { cli.Main() }
