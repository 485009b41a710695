import java.io.FileInputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManagerFactory;

/** JavaClient PORT CA-FILE PROTOCOL: copies its input to the server, and the answer to its output. */
public class JavaClient {
    public static void main(String[] arguments) throws Exception {
        var trusted = KeyStore.getInstance(KeyStore.getDefaultType());
        trusted.load(null, null);
        trusted.setCertificateEntry("ca", CertificateFactory.getInstance("X.509")
                .generateCertificate(new FileInputStream(arguments[1])));
        var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(trusted);
        var context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);

        int port = Integer.parseInt(arguments[0]);
        try (var server = (SSLSocket) context.getSocketFactory().createSocket("127.0.0.1", port)) {
            server.setEnabledProtocols(new String[] {arguments[2]});
            var buffer = new byte[4096];
            for (int size; (size = System.in.read(buffer)) > 0;) {
                server.getOutputStream().write(buffer, 0, size);
                System.out.write(server.getInputStream().readNBytes(size));
                System.out.flush();
            }
        }
    }
}
