// A goroutine for each connection, and io.Copy, which splices plain TCP.
// Arguments: PORT [CERTIFICATE KEY].
package main

import (
	"crypto/tls"
	"io"
	"net"
	"os"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func echo(connection net.Conn) {
	defer connection.Close()
	io.Copy(connection, connection)
}

func main() {
	listener := must(net.Listen("tcp", net.JoinHostPort("127.0.0.1", os.Args[1])))
	if files := os.Args[2:]; len(files) == 2 {
		identity := must(tls.LoadX509KeyPair(files[0], files[1]))
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{identity}})
	}
	for {
		go echo(must(listener.Accept()))
	}
}
