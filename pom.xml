<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.sluice</groupId>
    <artifactId>sluice-bom</artifactId>
    <version>0.1.0-SNAPSHOT</version>
    <relativePath>bom/pom.xml</relativePath>
  </parent>

  <artifactId>sluice-parent</artifactId>
  <packaging>pom</packaging>
  <name>Sluice</name>
  <description>The memory layer for tensor runtimes on the JVM.</description>

  <modules>
    <module>bom</module>
    <module>memory-api</module>
    <module>test-support</module>
    <module>backend-host</module>
    <module>backend-disk</module>
    <module>traces</module>
    <module>memory-core</module>
    <module>testkit</module>
    <module>backend-cuda</module>
    <module>backend-opencl</module>
    <module>backend-vulkan</module>
    <module>weights</module>
    <module>integrations/dlpack</module>
    <module>integrations/engines</module>
    <module>integrations/djl</module>
    <module>integrations/onnxruntime</module>
    <module>integrations/micrometer</module>
    <module>agent</module>
    <module>examples</module>
    <module>cli</module>
    <module>tests</module>
    <module>benchmarks</module>
    <module>stress</module>
    <module>compatibility</module>
  </modules>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <!-- The date of every entry in every archive, so that two builds give the same bytes. -->
    <project.build.outputTimestamp>2026-01-01T00:00:00Z</project.build.outputTimestamp>
    <!-- A module that is not for users sets maven.install.skip, and the rest follows. -->
    <maven.install.skip>false</maven.install.skip>
    <maven.deploy.skip>${maven.install.skip}</maven.deploy.skip>
    <maven.source.skip>${maven.install.skip}</maven.source.skip>
    <maven.javadoc.skip>${maven.install.skip}</maven.javadoc.skip>
    <!-- The first Java with the final FFM API. Tests that bin/test-platforms runs keep to it too. -->
    <maven.compiler.release>22</maven.compiler.release>
    <maven.compiler.testRelease>25</maven.compiler.testRelease>
    <eclipse-collections.version>13.0.0</eclipse-collections.version>
    <lwjgl.version>3.4.3</lwjgl.version>
    <!-- Most test JVMs end before the optimizing compiler has paid for itself. -->
    <test.compiler>-XX:TieredStopAtLevel=1</test.compiler>
    <test.jvm.flags>${test.compiler} --enable-native-access=ALL-UNNAMED -Dorg.lwjgl.system.memoryBackend=ffm</test.jvm.flags>
    <!-- Off: a spin lock has to yield, and blocks, chunks and devices are compared by identity. -->
    <errorprone.off.yield>-Xep:ThreadPriorityCheck:OFF</errorprone.off.yield>
    <errorprone.off.identity>-Xep:ReferenceEquality:OFF</errorprone.off.identity>
    <errorprone.version>2.53.0</errorprone.version>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>dev.sluice</groupId>
        <artifactId>sluice-test-support</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>org.assertj</groupId>
        <artifactId>assertj-core</artifactId>
        <version>3.27.7</version>
      </dependency>
      <dependency>
        <groupId>org.jspecify</groupId>
        <artifactId>jspecify</artifactId>
        <version>1.0.1</version>
      </dependency>
      <dependency>
        <groupId>com.fasterxml.jackson.core</groupId>
        <artifactId>jackson-core</artifactId>
        <version>2.23.0</version>
      </dependency>
      <dependency>
        <groupId>org.eclipse.collections</groupId>
        <artifactId>eclipse-collections-api</artifactId>
        <version>${eclipse-collections.version}</version>
      </dependency>
      <dependency>
        <groupId>org.eclipse.collections</groupId>
        <artifactId>eclipse-collections</artifactId>
        <version>${eclipse-collections.version}</version>
      </dependency>
      <dependency>
        <groupId>org.junit</groupId>
        <artifactId>junit-bom</artifactId>
        <version>5.14.5</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-compiler-plugin</artifactId>
          <version>3.16.0</version>
          <configuration>
            <!-- Tests compile on the class path, where they run. -->
            <useModulePath>false</useModulePath>
          </configuration>
        </plugin>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.5.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-jar-plugin</artifactId>
          <version>3.5.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-assembly-plugin</artifactId>
          <version>3.8.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-dependency-plugin</artifactId>
          <version>3.11.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-surefire-plugin</artifactId>
          <version>3.6.1</version>
          <configuration>
            <argLine>${test.jvm.flags}</argLine>
            <useModulePath>false</useModulePath>
            <forkedProcessTimeoutInSeconds>600</forkedProcessTimeoutInSeconds>
            <environmentVariables>
              <DJL_OFFLINE>true</DJL_OFFLINE>
              <OPT_OUT_TRACKING>true</OPT_OUT_TRACKING>
              <ORT_DISABLE_TELEMETRY>1</ORT_DISABLE_TELEMETRY>
            </environmentVariables>
            <systemPropertyVariables>
              <project.root>${maven.multiModuleProjectDirectory}</project.root>
            </systemPropertyVariables>
          </configuration>
        </plugin>
        <plugin>
          <groupId>com.diffplug.spotless</groupId>
          <artifactId>spotless-maven-plugin</artifactId>
          <configuration>
            <java>
              <googleJavaFormat>
                <version>1.36.1</version>
              </googleJavaFormat>
            </java>
          </configuration>
        </plugin>
      </plugins>
    </pluginManagement>
    <plugins>
      <!-- Finds JDK 25 when Maven itself runs on an older one. -->
      <plugin>
        <artifactId>maven-toolchains-plugin</artifactId>
        <version>3.3.0</version>
        <executions>
          <execution>
            <goals>
              <goal>select-jdk-toolchain</goal>
            </goals>
            <configuration>
              <version>[25,)</version>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <!-- Sources and Javadoc come after the package phase, where the scripts in bin stop. -->
      <plugin>
        <artifactId>maven-source-plugin</artifactId>
        <version>3.4.0</version>
        <executions>
          <execution>
            <phase>verify</phase>
            <goals>
              <goal>jar-no-fork</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-javadoc-plugin</artifactId>
        <version>3.12.0</version>
        <configuration>
          <doclint>all,-missing</doclint>
          <quiet>true</quiet>
          <notimestamp>true</notimestamp>
          <detectOfflineLinks>false</detectOfflineLinks>
          <!-- The fonts would add 4 MiB to each jar. -->
          <additionalOptions>--no-fonts</additionalOptions>
          <additionalJOptions>-J-XX:TieredStopAtLevel=1,-J-XX:+UseSerialGC</additionalJOptions>
        </configuration>
        <executions>
          <execution>
            <phase>verify</phase>
            <goals>
              <goal>jar</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- The jar and Javadoc plugins read descriptors with Maven's own JDK, whatever the toolchain. -->
    <profile>
      <id>maven-on-an-older-jdk</id>
      <activation>
        <jdk>(,25)</jdk>
      </activation>
      <build>
        <pluginManagement>
          <plugins>
            <!-- Here each compilation is a short JVM of its own. -->
            <plugin>
              <artifactId>maven-compiler-plugin</artifactId>
              <configuration>
                <compilerArgs>
                  <arg>-J-XX:TieredStopAtLevel=1</arg>
                  <arg>-J-XX:+UseSerialGC</arg>
                </compilerArgs>
              </configuration>
            </plugin>
            <plugin>
              <artifactId>maven-jar-plugin</artifactId>
              <configuration>
                <excludes>
                  <exclude>module-info.class</exclude>
                </excludes>
              </configuration>
            </plugin>
            <plugin>
              <artifactId>maven-javadoc-plugin</artifactId>
              <configuration>
                <legacyMode>true</legacyMode>
                <sourceFileExcludes>module-info.java</sourceFileExcludes>
                <!-- Or the tool would find the descriptor by itself. -->
                <additionalOptions combine.self="override">--no-fonts -sourcepath none</additionalOptions>
              </configuration>
            </plugin>
          </plugins>
        </pluginManagement>
        <plugins>
          <plugin>
            <artifactId>maven-antrun-plugin</artifactId>
            <version>3.2.0</version>
            <executions>
              <execution>
                <id>add-descriptor</id>
                <phase>package</phase>
                <goals>
                  <goal>run</goal>
                </goals>
                <configuration>
                  <target xmlns:if="ant:if">
                    <available property="isModule" file="${project.build.outputDirectory}/module-info.class"/>
                    <delete if:set="isModule" file="${project.build.directory}/modular.jar" quiet="true"/>
                    <zip if:set="isModule" destfile="${project.build.directory}/modular.jar" modificationtime="01/01/2026 12:00 AM">
                      <zipfileset src="${project.build.directory}/${project.build.finalName}.jar" excludes="module-info.class"/>
                      <fileset file="${project.build.outputDirectory}/module-info.class"/>
                    </zip>
                    <move if:set="isModule" file="${project.build.directory}/modular.jar" tofile="${project.build.directory}/${project.build.finalName}.jar"/>
                  </target>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
    <!-- Apart, because Spark is a large download. -->
    <profile>
      <id>spark</id>
      <modules>
        <module>examples/spark</module>
      </modules>
    </profile>
    <!-- The formatter check, Error Prone and NullAway. Maven itself must run on JDK 25. -->
    <profile>
      <id>lint</id>
      <properties>
        <maven.compiler.failOnWarning>true</maven.compiler.failOnWarning>
        <!-- bin/check-packaging builds these. -->
        <maven.source.skip>true</maven.source.skip>
        <maven.javadoc.skip>true</maven.javadoc.skip>
        <assembly.skipAssembly>true</assembly.skipAssembly>
      </properties>
      <build>
        <plugins>
          <plugin>
            <groupId>com.diffplug.spotless</groupId>
            <artifactId>spotless-maven-plugin</artifactId>
            <executions>
              <execution>
                <phase>validate</phase>
                <goals>
                  <goal>check</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <artifactId>maven-compiler-plugin</artifactId>
            <configuration>
              <compilerArgs>
                <arg>-Xlint:all,-restricted,-processing,-try,-requires-automatic,-requires-transitive-automatic</arg>
                <arg>-XDcompilePolicy=simple</arg>
                <arg>--should-stop=ifError=FLOW</arg>
              </compilerArgs>
            </configuration>
            <executions>
              <execution>
                <id>default-compile</id>
                <configuration>
                  <compilerArgs combine.children="append">
                    <arg>-Xplugin:ErrorProne ${errorprone.off.yield} ${errorprone.off.identity} -XepExcludedPaths:.*/generated-sources/.* -Xep:NullAway:ERROR -XepOpt:NullAway:AnnotatedPackages=dev.sluice -XepOpt:NullAway:JSpecifyMode=true</arg>
                  </compilerArgs>
                  <annotationProcessorPaths combine.children="append">
                    <path>
                      <groupId>com.google.errorprone</groupId>
                      <artifactId>error_prone_core</artifactId>
                      <version>${errorprone.version}</version>
                    </path>
                    <path>
                      <groupId>com.uber.nullaway</groupId>
                      <artifactId>nullaway</artifactId>
                      <version>0.14.4</version>
                    </path>
                  </annotationProcessorPaths>
                </configuration>
              </execution>
              <!-- This way loads Error Prone once and not for each module, but cannot add NullAway. -->
              <execution>
                <id>default-testCompile</id>
                <configuration>
                  <compilerId>javac-with-errorprone</compilerId>
                  <compilerArgs combine.children="append">
                    <arg>${errorprone.off.yield}</arg>
                    <arg>${errorprone.off.identity}</arg>
                  </compilerArgs>
                </configuration>
              </execution>
            </executions>
            <dependencies>
              <!-- Maven 3.8 cannot read the classes of 2.16. -->
              <dependency>
                <groupId>org.codehaus.plexus</groupId>
                <artifactId>plexus-compiler-javac-errorprone</artifactId>
                <version>2.15.0</version>
              </dependency>
              <dependency>
                <groupId>com.google.errorprone</groupId>
                <artifactId>error_prone_core</artifactId>
                <version>${errorprone.version}</version>
              </dependency>
            </dependencies>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
