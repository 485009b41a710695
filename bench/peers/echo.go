// A goroutine for each connection, and io.Copy, which splices plain TCP. One more serves UDP.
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

func echoDatagrams(socket *net.UDPConn) {
	socket.SetReadBuffer(4 << 20)
	buffer := make([]byte, 65536)
	for {
		if size, client, err := socket.ReadFromUDPAddrPort(buffer); err == nil {
			socket.WriteToUDPAddrPort(buffer[:size], client)
		}
	}
}

func main() {
	address := net.JoinHostPort("127.0.0.1", os.Args[1])
	go echoDatagrams(must(net.ListenPacket("udp", address)).(*net.UDPConn))
	listener := must(net.Listen("tcp", address))
	if files := os.Args[2:]; len(files) == 2 {
		identity := must(tls.LoadX509KeyPair(files[0], files[1]))
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{identity}})
	}
	for {
		go echo(must(listener.Accept()))
	}
}
